cmake_minimum_required(VERSION 3.18)
project(norms LANGUAGES C)

find_package(weft REQUIRED)
add_executable(norms norms.c)
foreach(type f32 f64)
  weft_add_kernels(norms FILE norm.weft KERNELS norm SUFFIX _${type} DEFINE T=${type} DYNAMIC N)
endforeach()
