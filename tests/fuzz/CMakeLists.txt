# With BUSBRIDGE_FUZZ (see ./run) each target is a libFuzzer program. Otherwise it is a test that
# replays its corpus, which holds the seeds and every input that ever found a fault.
option(BUSBRIDGE_FUZZ "Link the fuzz targets to libFuzzer" OFF)

function(fuzz_target name layer)
  add_executable(fuzz_${name} fuzz_${name}.c ${ARGN})
  target_compile_options(fuzz_${name} PRIVATE ${BUSBRIDGE_WARNINGS})
  target_link_libraries(fuzz_${name} PRIVATE ${layer})
  if(BUSBRIDGE_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
    add_test(NAME replay_${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

fuzz_target(address busmodel)
fuzz_target(message busmodel)
fuzz_target(selector busmodel)
fuzz_target(yaml config)
target_link_options(fuzz_yaml PRIVATE LINKER:--wrap=access)
fuzz_target(xml config)
target_link_options(fuzz_xml PRIVATE LINKER:--wrap=g_file_test)
