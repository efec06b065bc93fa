# The generator uses only the planner and the printer, so the archive gives it none of the code that needs its output.
generate_kernels = executable('generate-kernels', 'generate.c', include_directories: all_headers,
  link_with: core_without_kernels, dependencies: core_dependencies)

# Each unit has its name, the bytes of a vector, its registers and its flags, as in machine.c.
built_in_units = [['baseline', '16', host_machine.cpu_family() == 'aarch64' ? '32' : '16', []]]
if host_machine.cpu_family() == 'x86_64'
  built_in_units += [['avx2', '32', '16', ['-march=x86-64-v3']], ['avx512', '64', '32', ['-march=x86-64-v4']]]
endif

# They are compiled as the kernels that are made at run time are, whatever the build's own options.
built_in_flags = ['-O2', '-g0', '-ffp-contract=fast', '-fno-math-errno', '-fno-sanitize=all', '-w']
built_in_kernels = []
foreach unit : built_in_units
  sources = []
  foreach type : ['f32', 'f64']
    sources += custom_target(output: 'kernels_@0@_@1@.c'.format(unit[0], type),
      command: [generate_kernels, unit[0], unit[1], unit[2], type, '@OUTPUT@'])
  endforeach
  built_in_kernels += static_library('kernels-' + unit[0], sources, include_directories: all_headers,
    c_args: built_in_flags + unit[3], gnu_symbol_visibility: 'hidden', pic: true)

  foreach lines : unit[1] == '16' ? [['16', '32'], ['16', '64'], ['8', '32']] : [[unit[1], '32'], [unit[1], '64']]
    name = 'lines_@0@_f@1@'.format(lines[0], lines[1])
    built_in_kernels += static_library(name, 'lines_run.c', include_directories: all_headers,
      c_args: unit[3] + ['-O2', '-ffp-contract=fast', '-DLINE_RUNNER=' + name,
        '-DBITS=' + lines[1], '-DLANES=@0@'.format(8 * lines[0].to_int() / lines[1].to_int())],
      gnu_symbol_visibility: 'hidden', pic: true)
  endforeach

  fuses = unit[1] != '16' or unit[2] != '16'
  foreach bits : ['32', '64']
    name = 'strips_@0@_f@1@'.format(unit[0], bits)
    built_in_kernels += static_library(name, 'strips_run.c', include_directories: all_headers,
      c_args: unit[3] + ['-O2', '-fno-math-errno', '-fopenmp-simd', '-DSTRIP_RUNNER=' + name, '-DSTRIP_BITS=' + bits,
        '-DVECTOR_BYTES=' + unit[1], '-DVECTOR_FUSES=' + fuses.to_int().to_string()],
      gnu_symbol_visibility: 'hidden', pic: true)
  endforeach
endforeach
