cmake_minimum_required(VERSION 3.18)
project(residual LANGUAGES C)

find_package(weft REQUIRED)
add_executable(residual residual.c)
target_link_libraries(residual PRIVATE weft::weft)
