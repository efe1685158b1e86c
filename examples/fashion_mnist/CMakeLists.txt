# cmake -S . -B build \
#   -DCMAKE_PREFIX_PATH="$(python -c 'import andon.utils; print(andon.utils.cmake_prefix_path)')"
cmake_minimum_required(VERSION 3.25)
project(fashion_mnist LANGUAGES CXX)

# Inside andon's own build, the target is there already.
if(NOT TARGET andon::andon)
  find_package(andon REQUIRED)
endif()
find_package(ZLIB REQUIRED)

add_executable(fashion_mnist train.cpp)
target_link_libraries(fashion_mnist PRIVATE andon::andon ZLIB::ZLIB)
