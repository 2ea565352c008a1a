cmake_minimum_required(VERSION 3.20)
project(row_sums LANGUAGES CUDA)
enable_testing()

add_library(row_sums src/row_sums.cu)
target_include_directories(row_sums PUBLIC src)

foreach(name weak strong)
    add_executable(test_${name} tests/test_${name}.cu)
    target_link_libraries(test_${name} row_sums)
    add_test(NAME ${name} COMMAND test_${name})
endforeach()
