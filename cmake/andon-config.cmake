# find_package(andon) gives andon::andon, and andon::torch_compat for unchanged LibTorch programs.

include(${CMAKE_CURRENT_LIST_DIR}/andon-targets.cmake)
