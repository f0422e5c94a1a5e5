pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(store STATIC ${sources})
target_compile_options(store PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(store PUBLIC busmodel PRIVATE PkgConfig::SQLITE PkgConfig::LIBPQ Threads::Threads)
