#include "api/c_program.h"

#include "cfront/predefined.h"
#include "tune/calibration.h"

#include <string.h>

static bool check_request(const hbltile_options *o, const char *source, size_t length, hbltile_diag *diag)
{
    if (!o->c.of != !o->c.wrt)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "an adjoint needs both --of RESULT and --wrt INPUT");
    if (length > C_MAX_BYTES)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a C file has at most %d MiB", C_MAX_BYTES >> 20);
    if (memchr(source, '\0', length))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "it has NUL bytes, as UTF-16 does; save it as UTF-8");
    if (!o->c.of && (o->shape_count || o->kept_count))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "a C file runs on seeded numbers, not on files; `show` gives its loops as a program that can");
    return true;
}

static bool ask_compiler(arena *a, c_predefined *found)
{
    machine m;
    return calibration_machine(a, &m, &(hbltile_diag){0}) && c_predefined_find(a, &m, found);
}

/* A type as wide as the elements of its largest array. */
static dtype word_of(const c_file_plan *file)
{
    c_operand largest = {.bytes = sizeof(double)};
    for (const c_region *r = file->regions; r != file->regions + file->region_count; r++)
        for (const c_operand *x = r->operands; x != r->operands + r->operand_count; x++)
            largest = x->elements > largest.elements ? *x : largest;
    static const dtype narrow[] = {DTYPE_I8, DTYPE_I16, DTYPE_F32};
    for (size_t k = 0; k < sizeof narrow / sizeof *narrow; k++)
        if (dtype_bytes(narrow[k]) == largest.bytes)
            return narrow[k];
    return DTYPE_F64;
}

bool c_program_read(hbltile_program *p, const char *source, size_t length, const hbltile_options *o,
                    const bindings *given, hbltile_diag *diag)
{
    arena *a = &p->arena;
    if (!check_request(o, source, length, diag))
        return false;
    const c_input input = {o->c.path,
                           arena_format(a, "%.*s", (int)length, source),
                           length,
                           o->c.function,
                           o->c.argument_count,
                           o->c.arguments,
                           plan_compiles_always(o->settings.compile),
                           o->settings.fast_math,
                           ask_compiler};
    if (o->c.of) {
        p->forms.written = c_file_adjoint(a, &input, given, o->c.of, o->c.wrt, diag);
        return p->forms.written;
    }
    c_file_plan *file = ARENA_NEW(a, c_file_plan, 1);
    if (!c_file_read(a, &input, given, file, diag))
        return false;
    const program empty = {.warning_count = file->note_count, .warnings = file->notes};
    p->forms.written = ARENA_COPY(a, &empty, 1);
    p->forms.c = file;
    if (given->default_type == DTYPE_F64)
        p->forms.default_type = word_of(file);
    return true;
}
