pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)

add_executable(powercut disk.c ledger.c life.c main.c)
target_compile_options(powercut PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(powercut PRIVATE store PkgConfig::SQLITE)

add_test(NAME powercut COMMAND powercut --cuts 60)
add_test(NAME powercut_kills COMMAND powercut --kill-everywhere)
add_test(NAME powercut_notices_missing_syncs COMMAND powercut --cuts 60 --ignore-syncs)
set_tests_properties(powercut_notices_missing_syncs PROPERTIES
                     PASS_REGULAR_EXPRESSION "message [0-9]+ (was accepted|is where)|is damaged")
