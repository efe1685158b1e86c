# Runs tools/codegen over the op schemas. Sets ANDON_GENERATED_DIR and ANDON_GENERATED_SOURCES.

set(ANDON_GENERATED_DIR ${PROJECT_BINARY_DIR}/include)
set(generated ${ANDON_GENERATED_DIR}/andon/generated)

file(GLOB schemas CONFIGURE_DEPENDS src/andon/ops/*.toml)
file(GLOB codegen_inputs CONFIGURE_DEPENDS
  tools/codegen/*.py src/andon/kernels/*.h src/andon/ops/*_derivatives.h)

set(ANDON_GENERATED_SOURCES ${generated}/registry.cpp)
set(generated_headers
  ${generated}/functions.h ${generated}/kernel_families.h ${generated}/tensor_methods.h)
foreach(schema ${schemas})
  cmake_path(GET schema STEM family)
  list(APPEND ANDON_GENERATED_SOURCES ${generated}/${family}.cpp)
  list(APPEND generated_headers ${generated}/${family}.h ${generated}/${family}_impl.h)
endforeach()

# Byproducts, because the generator leaves unchanged files alone.
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/codegen.stamp
  BYPRODUCTS ${ANDON_GENERATED_SOURCES} ${generated_headers}
  COMMAND Python::Interpreter -B -m codegen ${PROJECT_SOURCE_DIR} ${ANDON_GENERATED_DIR}
  COMMAND ${CMAKE_COMMAND} -E touch ${PROJECT_BINARY_DIR}/codegen.stamp
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  DEPENDS ${schemas} ${codegen_inputs}
  COMMENT "Generating ops from their schemas")
add_custom_target(andon_codegen DEPENDS ${PROJECT_BINARY_DIR}/codegen.stamp)
