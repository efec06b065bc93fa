#include "exec/emit/emit_family.h"

#include "codegen/lower/lower.h"
#include "tiler/kernel/kernel_plan.h"

#include <inttypes.h>

/* A merged loop is as long as the outermost of those that it joins, times the others. */
static void describe_bundle(text *out, const kernel_shape *s, const bundle *b)
{
    loop_set loops[2] = {0, 0}; /* the outer ones, and the innermost */
    int64_t times[2] = {1, 1};
    for (int place = 0; place < b->loop_count; place++) {
        const int l = b->loops[place], outermost = s->outermost[l], is_innermost = place == b->loop_count - 1;
        loops[is_innermost] |= LOOP_BIT(outermost);
        times[is_innermost] *= s->extent[l] / s->nest->loops[outermost].extent;
    }
    text_add(out, "{%" PRIu32 "u, %" PRIu32 "u, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d}, ", loops[0], loops[1],
             times[0], times[1], b->chunk, b->entries);
}

/* Private copies are added over the whole box, so they suit only a kernel that stores to all of it. */
static const char *result_offset(arena *a, const kernel_shape *s)
{
    if (!s->sum_loops || s->limits.count)
        return "0";
    const form_term offset = s->operands[0].offset;
    text rows = {.arena = a};
    for (int part = 0; part <= s->stride_count; part++) {
        for (int l = 0; l < s->nest->loop_count; l++)
            text_add(&rows, "%" PRId64 ", ", kernel_form_parts(s, offset.form)[part].coefficient[l]);
        text_add(&rows, "%" PRId64 ", ", part ? offset.strides[part - 1] : offset.constant);
    }
    return arena_format(a, "(const int64_t[]){%s}", text_string(&rows));
}

/* Gives the name of the kernel's function, which is the one offered unless the file has the same code. */
static const char *add_kernel(c_file *file, const kernel_plan *k, char *offered, table *written)
{
    arena scratch = {0};
    c_file alone = {.helpers.arena = &scratch, .functions.arena = &scratch};
    c_print(&alone, lower_leaf(&scratch, k, "kernel"));
    void **name = table_slot(written, text_string(&alone.functions), alone.functions.length);
    if (!*name) {
        *name = offered;
        c_print(file, lower_leaf(file->functions.arena, k, offered));
    }
    arena_free(&scratch);
    return *name;
}

void emit_family(c_file *file, const kernel_family *f, const char *name, table *written)
{
    text *out = &file->functions;
    const char **functions = ARENA_NEW(out->arena, const char *, f->kernel_count);
    for (int k = 0; k < f->kernel_count; k++)
        functions[k] = add_kernel(file, f->kernels[k], arena_format(out->arena, "%s_kernel%d", name, k), written);

    text_line(out, "static const struct hbl_kernel %s_kernels[] = {", name);
    for (int k = 0; k < f->kernel_count; k++) {
        text_add(out, "    {%s, %" PRId64 ", {", functions[k], leaf_workspace_bytes(f->kernels[k]));
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
            describe_bundle(out, f->kernels[k]->shape, &f->kernels[k]->bundles[b]);
        text_add(out, "}},\n");
    }
    text_line(out, "};");

    text_add(out, "static const struct hbl_class %s_classes[] = {", name);
    for (int class = 0; class < f->class_count; class ++)
        text_add(out, "%s{%d, %.3g, %.3g},", class % FAMILY_LEVELS ? " " : "\n    ", f->classes[class].kernel,
                 f->classes[class].cycles, f->classes[class].core_cycles);
    text_add(out, "\n};\n");

    static const char signs[] = {[REDUCE_SUM] = '+', [REDUCE_PRODUCT] = '*', [REDUCE_MIN] = '<', [REDUCE_MAX] = '>'};
    const kernel_shape *s = f->kernels[0]->shape;
    text_line(out,
              "static const struct hbl_family %s = {%d, %d, %d, %d, %d, {%" PRIu32 "u, %" PRIu32 "u, %" PRIu32
              "u}, %" PRIu32 "u,",
              name, s->nest->loop_count, s->stride_count, f->group_count, f->level_bits, FAMILY_LEVELS, f->groups[0],
              f->groups[1], f->groups[2], f->group_count ? 0 : s->tiling->generic->loops);
    text_line(out, "    %s_classes, %s_kernels, %d, %s, %d, '%c'};\n", name, name, !s->nest->accumulates,
              result_offset(out->arena, s), dtype_bytes(s->operands[0].type), signs[s->nest->reduce]);
}
