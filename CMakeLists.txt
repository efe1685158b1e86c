cmake_minimum_required(VERSION 3.25)
project(andon VERSION 0.1.0 LANGUAGES CXX)

option(ANDON_BUILD_PYTHON "Build the Python package" ON)
option(ANDON_BUILD_TESTS "Build the C++ tests" OFF)
set(ANDON_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(ANDON_BUILD_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
endif()

include(cmake/Flags.cmake)
include(cmake/Codegen.cmake)
include(cmake/Library.cmake)
include(cmake/Install.cmake)

if(ANDON_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(ANDON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
