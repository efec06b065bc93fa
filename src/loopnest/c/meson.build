# libclang is loaded by its path when it is needed, so only its header takes part in the build.
c_files = get_option('libclang')
isl = dependency('isl', required: c_files)
fs = import('fs')
prefixes = [get_option('llvm_prefix'), '/usr', '/usr/local']
foreach version : range(2, 30)
  prefixes += '/usr/lib/llvm-@0@'.format(41 - version)
endforeach
libclang_path = ''
foreach prefix : c_files.disabled() ? [] : prefixes
  foreach folder : ['lib', 'lib64']
    library_file = prefix / folder / 'libclang.so'
    if libclang_path == '' and prefix != '' and fs.exists(prefix / 'include/clang-c/Index.h') and fs.exists(library_file)
      libclang_path = library_file
      libclang_headers = prefix / 'include'
    endif
  endforeach
endforeach
has_c_files = c_files.require(libclang_path != '', error_message: 'libclang was not found; set llvm_prefix').allowed() and isl.found()

if has_c_files
  core_dependencies += [isl, declare_dependency(compile_args: ['-idirafter' + libclang_headers])]
  core_sources += configure_file(output: 'libclang_path.h', configuration: {'LIBCLANG_PATH': '"' + libclang_path + '"'})
  core_sources += files('libclang.c', 'libclang_convert.c', 'libclang_macros.c', 'libclang_read.c',
    'libclang_reliance.c', 'libclang_tokens.c', 'inline.c', 'tree.c')
  core_sources += files('accesses.c', 'branches.c', 'collect.c', 'fills.c', 'index.c', 'layout.c', 'liveness.c', 'recognise.c', 'regions.c',
    'roles.c', 'scop.c', 'substitute.c')
  core_sources += files('accumulators.c', 'dependences.c', 'echo.c', 'flow.c', 'footprint.c', 'frame.c', 'pieces.c', 'precision.c',
    'scratch.c', 'statement_nest.c', 'storage.c', 'threads.c', 'translate.c')
  core_sources += files('adjoint.c', 'bound_nests.c', 'edits.c', 'file.c', 'guard.c', 'harness.c', 'macro_guard.c',
    'print.c', 'replacement.c', 'rows.c')
else
  core_sources += files('absent.c')
endif
