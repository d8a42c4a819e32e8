add_subdirectory(text)
add_subdirectory(backends)
add_subdirectory(router)
add_subdirectory(cli)
