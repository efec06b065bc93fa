#include "codegen/lower/lowering.h"

lowering lower_function(const lowering *kernel, const char *suffix, form_inlining inlining, form_type result)
{
    const kernel_shape *s = kernel->shape;
    lowering w = {.arena = kernel->arena,
                  .module = kernel->module,
                  .plan = kernel->plan,
                  .shape = s,
                  .name = kernel->name,
                  .vector = form_vector(s->type, kernel->plan->lanes),
                  .scalar = form_scalar(s->type),
                  .target = kernel->target,
                  .strides = ARENA_NEW(kernel->arena, form_value, s->stride_count),
                  .buffers = ARENA_NEW(kernel->arena, form_value, s->nest->reference_count),
                  .panels = ARENA_NEW(kernel->arena, form_value, s->operand_count)};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        w.entry[kind] = kernel->entry[kind];
    w.f = form_add_function(w.module, suffix ? FORMAT(&w, "%s_%s", w.name, suffix) : w.name, inlining, result);
    return w;
}

form_value lower_index_parameter(const lowering *w, const char *name)
{
    return form_parameter(w->f, name, FORM_TYPE(INDEX));
}

form_value lower_table_parameter(const lowering *w, bundle_kind kind)
{
    return form_parameter(w->f, bundle_names[kind], form_unaliased(form_read_only_pointer(w->entry[kind])));
}

const char *lower_name(const lowering *w, bundle_kind kind, const char *what)
{
    return FORMAT(w, "%s_%s", bundle_names[kind], what);
}

dtype lower_target_type(const kernel_plan *k)
{
    return kernel_widens_sum(k) ? DTYPE_F64 : k->shape->operands[0].type;
}

form_value lower_identity(const lowering *w)
{
    return form_constant(w->f, w->vector, reduction_identity(w->shape->nest->reduce));
}

form_value lower_load(const lowering *w, const kernel_operand *o, form_type type, form_value address, form_value stride,
                      form_value mask)
{
    if (w->shape->pairs.unpaired)
        return form_load_pairs(type, address, stride, kernel_pair_distance(w->shape, o), mask);
    return form_load_lanes(type, address, stride, mask, o->pad);
}
