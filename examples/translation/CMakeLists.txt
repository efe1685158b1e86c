# cmake -S . -B build \
#   -DCMAKE_PREFIX_PATH="$(python -c 'import andon.utils; print(andon.utils.cmake_prefix_path)')"
cmake_minimum_required(VERSION 3.25)
project(translation LANGUAGES CXX)

# Inside andon's own build, the target is there already.
if(NOT TARGET andon::andon)
  find_package(andon REQUIRED)
endif()

add_executable(translation train.cpp)
target_link_libraries(translation PRIVATE andon::andon)
