file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(powercut ${sources})
target_compile_options(powercut PRIVATE ${BUSBRIDGE_WARNINGS} -U_FORTIFY_SOURCE)
target_link_libraries(powercut PRIVATE store_maintenance)

add_test(NAME powercut COMMAND powercut --cuts 60)
add_test(NAME powercut_kills COMMAND powercut --kill-everywhere)
foreach(what wal bodies folder)
  add_test(NAME powercut_needs_${what}_syncs COMMAND powercut --cuts 200 --ignore-syncs ${what})
  set_tests_properties(powercut_needs_${what}_syncs PROPERTIES
                       PASS_REGULAR_EXPRESSION "message [0-9]+ (was accepted|is where)|is damaged")
endforeach()
