cmake_minimum_required(VERSION 3.16)
project(c_host C)

find_package(libacs REQUIRED)

add_executable(c-host main.c)
target_compile_features(c-host PRIVATE c_std_99)
target_link_libraries(c-host PRIVATE libacs::acs)
