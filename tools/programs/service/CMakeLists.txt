# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# systemd and udev look below lib/ of /usr and /usr/local, whatever the libraries' directory is.
set(helpers ${CMAKE_INSTALL_FULL_LIBEXECDIR}/rflush)
foreach(unit rflush-server@.service rxe-link@.service)
  configure_file(${unit}.in ${unit} @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION lib/systemd/system)
endforeach()
install(PROGRAMS rxe-link.sh DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rflush RENAME rxe-link)
install(FILES 60-rflush.rules DESTINATION lib/udev/rules.d)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME rflush.conf)
