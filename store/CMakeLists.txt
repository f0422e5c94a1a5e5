pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3>=3.37)
pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET libpq>=14)

pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)

add_folder(database busmodel_base PkgConfig::XXHASH)
add_folder(sqlite store_database PkgConfig::SQLITE)
add_folder(postgres store_database PkgConfig::LIBPQ)
add_folder(history store_database busmodel_history)
add_folder(. store_history store_sqlite store_postgres busmodel_broker Threads::Threads)
add_folder(maintenance store)
