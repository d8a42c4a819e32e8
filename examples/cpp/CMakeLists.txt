cmake_minimum_required(VERSION 3.25)
project(Ask CXX)

find_package(Lockstep 0.1 REQUIRED)

add_executable(ask ask.cc)
target_link_libraries(ask PRIVATE Lockstep::Lockstep)
