# find_package(Lockstep) gives the target Lockstep::Lockstep.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(absl)
include(${CMAKE_CURRENT_LIST_DIR}/LockstepTargets.cmake)
