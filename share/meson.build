# What `meson install` adds to the command and the library.
install_headers('../include/hbltile.h')
import('pkgconfig').generate(name: 'hbltile', libraries: ['-L${libdir}', '-lhbltile'],
  description: 'Communication lower bounds, tiles and tuned kernels for affine loop nests')

manual_folder = get_option('datadir') / 'doc/hbltile'
install_data('../README.md', '../CHANGELOG.md', '../LICENSE', install_dir: manual_folder)
foreach folder : ['docs', 'examples']
  install_subdir('..' / folder, strip_directory: true, install_dir: manual_folder / folder)
endforeach

if meson.can_run_host_binaries()
  custom_target('man-page', output: 'hbltile.1', command: [command, '--man-page'], capture: true, install: true,
    install_dir: get_option('mandir') / 'man1')
  custom_target('bash-completion', output: 'hbltile', command: [command, '--bash-completion'], capture: true,
    install: true, install_dir: get_option('datadir') / 'bash-completion/completions')
endif
