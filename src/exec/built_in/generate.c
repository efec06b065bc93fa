/* A step of the build. It writes the built-in kernels of one vector unit and one type as a C file:
 *
 *   generate-kernels avx2 32 16 f64 OUTPUT.c
 *
 * The numbers are the bytes of a vector and the registers. A file that would not change is left alone, so that it is
 * not compiled again. */
#include "exec/built_in/kinds.h"
#include "exec/emit/emit_family.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *source_of(arena *a, const machine *m, dtype type)
{
    c_file file = {.helpers.arena = a, .functions.arena = a};
    table written = {.arena = a};
    text list = {.arena = a};
    for (const built_in_kind *kind = built_in_kinds; kind < built_in_kinds + BUILT_IN_KINDS; kind++) {
        const kernel_plan *k = built_in_model_plan(a, kind, type, m);
        const kernel_family alone = {.kernel_count = 1, .kernels = &k, .class_count = 1, .classes = &(size_class){0}};
        emit_family(&file, &alone, kind->name, &written);
        text_add(&list, "    &%s,\n", kind->name);
    }
    return arena_format(a,
                        "#include \"exec/runtime_generic.h\"\n#include <math.h>\n%s\n%s"
                        "const struct hbl_family *const built_in_%s_%s[] = {\n%s};\n",
                        text_string(&file.helpers), text_string(&file.functions), m->vector.name, dtype_name(type),
                        text_string(&list));
}

static bool has_contents(arena *a, const char *path, const char *contents)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    const size_t length = strlen(contents);
    char *found = ARENA_NEW(a, char, length + 1);
    const bool has = fread(found, 1, length + 1, file) == length && memcmp(found, contents, length) == 0;
    fclose(file);
    return has;
}

static bool write_file(const char *path, const char *contents)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    const bool is_written = fputs(contents, file) >= 0;
    return fclose(file) == 0 && is_written;
}

int main(int argc, char **argv)
{
    enum { UNIT = 1, BYTES, REGISTERS, TYPE, OUTPUT, ARGUMENTS };
    if (argc != ARGUMENTS)
        return 2;
    machine m = {.vector = {.name = argv[UNIT],
                            .bytes = (int)strtol(argv[BYTES], NULL, 10),
                            .registers = (int)strtol(argv[REGISTERS], NULL, 10)}};
    m.vector.fused_multiply_add = m.vector.bytes > 16 || m.vector.registers > 16;

    arena a = {0};
    const char *source = source_of(&a, &m, strcmp(argv[TYPE], "f32") == 0 ? DTYPE_F32 : DTYPE_F64);
    const bool is_written = has_contents(&a, argv[OUTPUT], source) || write_file(argv[OUTPUT], source);
    if (!is_written)
        perror(argv[OUTPUT]);
    arena_free(&a);
    return !is_written;
}
