core_sources += files('compare.c', 'predefined.c', 'rewrite.c', 'routine.c')

# libclang is loaded by its path when it is needed, so only its header takes part in the build.
c_files = get_option('libclang')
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
has_c_files = c_files.require(libclang_path != '', error_message: 'libclang was not found; set llvm_prefix').allowed()

if has_c_files
  core_dependencies += declare_dependency(compile_args: ['-idirafter' + libclang_headers])
  core_sources += configure_file(output: 'libclang_path.h', configuration: {'LIBCLANG_PATH': '"' + libclang_path + '"'})
  core_sources += files('adjoint.c', 'aliases.c', 'as_written.c', 'bound_accesses.c', 'bound_nests.c', 'directives.c', 'edits.c', 'file.c', 'guard.c', 'harness.c', 'inspector.c', 'macro_guard.c',
    'print.c', 'replacement.c', 'rows.c')
  core_sources += files('read/callees.c', 'read/compile_commands.c', 'read/inline.c', 'read/jumps.c', 'read/libclang.c', 'read/libclang_convert.c', 'read/libclang_macros.c',
    'read/libclang_read.c', 'read/libclang_reliance.c', 'read/libclang_tokens.c', 'read/tree.c')
  core_sources += files('scop/accesses.c', 'scop/allowance.c', 'scop/collect.c', 'scop/guess.c', 'scop/index.c',
    'scop/layout.c', 'scop/liveness.c', 'scop/recognise.c', 'scop/regions.c', 'scop/roles.c', 'scop/scop.c',
    'scop/strides.c', 'scop/symbols.c')
  core_sources += files('simplify/branches.c', 'simplify/exits.c', 'simplify/fills.c', 'simplify/passes.c', 'simplify/predicates.c',
    'simplify/statements.c', 'simplify/structures.c', 'simplify/subscripts.c', 'simplify/substitute.c', 'simplify/unreached.c', 'simplify/views.c', 'simplify/walk.c')
  core_sources += files('generic/expressions.c', 'generic/fits.c', 'generic/generalize.c', 'generic/plain_time.c',
    'generic/routine.c', 'generic/statement.c')
  core_sources += files('translate/accumulators.c', 'translate/dependences.c', 'translate/echo.c', 'translate/flow.c',
    'translate/footprint.c', 'translate/integers.c', 'translate/pieces.c', 'translate/precision.c', 'translate/scratch.c',
    'translate/statement_nest.c', 'translate/storage.c', 'translate/translate.c')
  core_sources += files('loops/buffers.c', 'loops/code.c', 'loops/order.c', 'loops/owners.c', 'loops/pivots.c', 'loops/print_tiles.c',
    'loops/product_kernel.c', 'loops/products.c', 'loops/skewed.c', 'loops/threads.c', 'loops/tiles.c',
    'loops/transposed.c')
else
  core_sources += files('absent.c')
endif
