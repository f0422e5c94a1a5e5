pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

# One program for each folder of unit tests, linked to the layer of that name and no higher.
foreach(layer busmodel store config bridge)
  file(GLOB sources CONFIGURE_DEPENDS unit/${layer}/*.c)
  if(sources)
    add_executable(test_${layer} ${sources})
    target_link_libraries(test_${layer} PRIVATE ${layer} PkgConfig::CRITERION)
    add_test(NAME ${layer} COMMAND test_${layer})
  endif()
endforeach()

file(GLOB tools CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(tool ${tools})
  get_filename_component(folder ${tool} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
