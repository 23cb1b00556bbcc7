# What is installed, and the Debian package of it.
include(CMakePackageConfigHelpers)

install(TARGETS weft_command bwc_command matmul gemm_runner vecadd_runner)
install(FILES docs/weft.1 docs/bwc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY bench/ladder/rungs DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)
install(TARGETS weft_shared weft_static bwc_compatible EXPORT weft)
install(TARGETS h5z_bwc DESTINATION ${CMAKE_INSTALL_LIBDIR}/weft/hdf5)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)
install(DIRECTORY docs/ examples TYPE DOC PATTERN *.1 EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
configure_package_config_file(cmake/weft-config.cmake.in weft-config.cmake INSTALL_DESTINATION ${package_folder}
                              PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT weft NAMESPACE weft:: FILE weft-targets.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
              cmake/weft-kernels.cmake DESTINATION ${package_folder})

# The file finds the prefix from its own place, since `cmake --install --prefix` may choose it later.
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH pkgconfig_to_data ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_DATADIR})
list(TRANSFORM system_libraries PREPEND -l REGEX "^[^/-]" OUTPUT_VARIABLE private_flags)
list(JOIN private_flags " " private_flags)
configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Weft developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Auto-tuning kernel compiler for GPUs and CPUs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Weft turns index notation into checked, tuned CUDA, CPU and OpenCL kernels.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc, libc6-dev") # CPU kernels are built by the system's compiler.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ocl-icd-libopencl1")
include(CPack)
