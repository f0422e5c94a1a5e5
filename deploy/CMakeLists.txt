# Installs the manual and the service files, and describes the Debian package.
install(FILES completion.bash RENAME busbridge
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ ${PROJECT_SOURCE_DIR}/config/examples TYPE DOC)
install(DIRECTORY monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/busbridge)

# The man page and the schema come from the program itself, so they cannot fall behind it.
set(man_page ${CMAKE_CURRENT_BINARY_DIR}/busbridge.1)
set(schema ${CMAKE_CURRENT_BINARY_DIR}/busbridge.schema.json)
install(CODE "
  execute_process(COMMAND sh \"${CMAKE_CURRENT_SOURCE_DIR}/man-page\" \"$<TARGET_FILE:busbridge>\"
                  OUTPUT_FILE \"${man_page}\" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND \"$<TARGET_FILE:busbridge>\" config schema
                  OUTPUT_FILE \"${schema}\" COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${schema} DESTINATION ${CMAKE_INSTALL_DATADIR}/busbridge)

# Only the package takes these, so that `cmake --install` writes nothing outside its prefix.
install(FILES busbridge.yaml DESTINATION /etc/busbridge COMPONENT service EXCLUDE_FROM_ALL)
install(FILES busbridge.service DESTINATION lib/systemd/system COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "busbridge maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Queues messages durably by priority, and forwards them between buses and brokers.")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, init-system-helpers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)
include(CPack)
