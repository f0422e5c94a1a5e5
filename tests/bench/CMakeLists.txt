file(GLOB sources CONFIGURE_DEPENDS loadgen/*.c)
add_executable(loadgen ${sources})
target_compile_options(loadgen PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(loadgen PRIVATE bridge_amqp)

add_library(sync_delay MODULE sync_delay.c)
target_compile_options(sync_delay PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(sync_delay PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(sync_delay PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
