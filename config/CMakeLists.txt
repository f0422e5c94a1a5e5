pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)

add_folder(. busmodel_security PkgConfig::YAML)
add_folder(websphere config PkgConfig::EXPAT)
