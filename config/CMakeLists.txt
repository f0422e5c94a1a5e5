pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(config STATIC ${sources})
target_compile_options(config PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(config PUBLIC busmodel PRIVATE PkgConfig::YAML PkgConfig::EXPAT)
