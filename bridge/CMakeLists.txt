find_library(PROTON_LIBRARY qpid-proton REQUIRED)
pkg_check_modules(EVENT REQUIRED IMPORTED_TARGET libevent_core libevent_extra libevent_openssl)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/bridge/main\\.c$")
add_library(bridge STATIC ${sources})
target_compile_options(bridge PRIVATE ${BUSBRIDGE_WARNINGS})
target_compile_definitions(bridge PRIVATE
  BUSBRIDGE_DEFAULT_CONFIG="/etc/busbridge/busbridge.yaml")
target_link_libraries(bridge PUBLIC busmodel store config
  ${PROTON_LIBRARY} PkgConfig::EVENT PkgConfig::OPENSSL Threads::Threads)
include(console/assets.cmake)

add_executable(busbridge main.c)
target_compile_options(busbridge PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(busbridge PRIVATE bridge)
install(TARGETS busbridge)
