cmake_minimum_required(VERSION 3.18)
project(heat LANGUAGES Fortran)

find_package(weft REQUIRED)
add_executable(heat heat.f90 ${WEFT_FORTRAN_SOURCE})
target_link_libraries(heat PRIVATE weft::weft)
