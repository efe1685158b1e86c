# Lets a LibTorch project's find_package(Torch) find andon, so that its CMakeLists.txt is unchanged.

find_package(andon REQUIRED PATHS ${CMAKE_CURRENT_LIST_DIR}/../andon NO_DEFAULT_PATH)
set(TORCH_LIBRARIES andon::torch_compat)
set(TORCH_CXX_FLAGS "")
if(NOT TARGET torch)
  add_library(torch INTERFACE IMPORTED)
  target_link_libraries(torch INTERFACE andon::torch_compat)
endif()
