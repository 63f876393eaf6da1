# What is installed beside the program and the library, and the Debian package of it all. scripts/package uses it.
install(FILES completions/khipu.bash RENAME khipu DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions COMPONENT program)
install(FILES completions/_khipu DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/zsh/vendor-completions COMPONENT program)
install(FILES completions/khipu.fish DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/fish/vendor_completions.d COMPONENT program)
install(FILES LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/khipu COMPONENT documents)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/khipu COMPONENT documents)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/khipu COMPONENT documents)
# The program holds these two libraries' code.
foreach(library libjs-highlight.js libjs-markdown-it)
  install(FILES /usr/share/doc/${library}/copyright RENAME copyright.${library} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/khipu
    COMPONENT program OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The khipu authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "engine and server for language models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "khipu runs language models from GGUF files and Hugging Face checkpoints.
It has a server that stands in for llama-server, a command-line program, and a C library with its header.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
