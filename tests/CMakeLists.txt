pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
add_link_options(-fno-lto) # It is slow, and defeats --wrap.

# One program for each folder of unit tests, linked to that layer and no higher.
function(unit_tests name layer)
  file(GLOB sources CONFIGURE_DEPENDS unit/${name}/*.c)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE ${layer} PkgConfig::CRITERION)
  target_compile_definitions(test_${name} PRIVATE UNIT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/unit")
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

unit_tests(busmodel busmodel_broker)
unit_tests(store store_maintenance)
unit_tests(config config_websphere)
unit_tests(bridge bridge_cli)

file(GLOB tools CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(tool ${tools})
  get_filename_component(folder ${tool} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
