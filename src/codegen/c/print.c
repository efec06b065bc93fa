/* Records, functions and statements as C. */
#include "codegen/c/printer.h"

#include <assert.h>
#include <string.h>

static void mark_reads(form_value value, bool *is_read)
{
    if (!value)
        return;
    if (value->op == FORM_VARIABLE)
        is_read[value->variable] = true;
    const bool only_sets =
        (value->op == FORM_ASSIGN || value->op == FORM_INCREASE) && !value->operands[0]->operand_count;
    for (int k = only_sets; k < value->operand_count; k++)
        mark_reads(value->operands[k], is_read);
}

/* For each variable, whether it is read, other than to make a value that is not. */
static bool *find_reads(arena *a, const form_function *f)
{
    bool *is_read = ARENA_NEW(a, bool, f->variable_count);
    for (int number = f->statement_count - 1; number >= 0; number--) {
        const form_statement *s = &f->statements[number];
        if (s->kind != FORM_LET || is_read[s->variable->variable])
            mark_reads(s->value, is_read);
        if (!s->loop)
            continue;
        mark_reads(s->loop->condition, is_read);
        mark_reads(s->loop->threads, is_read);
        for (int k = 0; k < s->loop->advances.count; k++)
            mark_reads(s->loop->advances.items[k], is_read);
    }
    return is_read;
}

/* The first variable with a hint gets it for a name, and the others a number after it. */
static const char **name_variables(arena *a, const form_function *f)
{
    const char **names = ARENA_NEW(a, const char *, f->variable_count);
    table uses = {.arena = a};
    for (int v = 0; v < f->variable_count; v++) {
        const char *hint = names[v] = f->variable_names[v];
        void **count = table_slot(&uses, hint, strlen(hint));
        if (!*count) {
            *count = ARENA_NEW(a, int, 1);
            continue;
        }
        text name = {.arena = a, .capacity = strlen(hint) + sizeof "_2147483647"};
        name.bytes = ARENA_NEW(a, char, name.capacity);
        c_put(&name, hint);
        c_put(&name, "_");
        c_put_integer(&name, ++*(int *)*count);
        names[v] = name.bytes;
    }
    return names;
}

static void print_declaration(const printer *p, text *out, const char *name, form_type type, bool is_fixed)
{
    if (type.length && type.space == SPACE_SHARED) {
        text_add(out, "HBL_ROOM(%s, %d)", name, type.length);
        return;
    }
    const bool is_pointer = type.pointers > (type.length > 0);
    c_put(out, type.in_memory ? "volatile " : "");
    c_put(out, is_fixed && !is_pointer ? "const " : "");
    c_print_type(p, out, type.length ? form_target(type) : type);
    if (is_pointer) {
        c_put(out, !type.unaliased ? "" : p->module->is_for_device ? "HBL_RESTRICT " : "restrict ");
        c_put(out, is_fixed ? "const " : "");
    } else {
        c_put(out, " ");
    }
    c_put(out, name);
    if (type.length)
        text_add(out, "[%d]", type.length);
}

static bool is_constant(form_value value)
{
    bool is = value->op == FORM_INTEGER || value->op == FORM_AGGREGATE;
    for (int k = 0; is && k < value->operand_count; k++)
        is = is_constant(value->operands[k]);
    return is;
}

static void print_variable(const printer *p, text *out, const form_statement *s, bool is_read)
{
    const bool is_table = s->kind == FORM_LET && is_constant(s->value), on_device = p->module->is_for_device;
    c_put(out, !is_table ? "" : on_device ? "HBL_TABLE " : "static ");
    print_declaration(p, out, p->names[s->variable->variable], s->variable->type, s->kind == FORM_LET);
    c_put(out, is_read || on_device ? "" : " __attribute__((unused))");
    if (s->value) {
        c_put(out, " = ");
        c_print_value(p, out, s->value);
    }
}

static void indent(text *out)
{
    for (int level = 0; level < out->depth; level++)
        c_put(out, "    ");
}

static void print_loop_pragma(const printer *p, text *out, const form_loop *loop)
{
    if (loop->kind == LOOP_ROLLED) {
        text_line(out, "#pragma %sunroll 1", p->module->is_for_device ? "" : "GCC ");
    } else if (loop->kind == LOOP_UNROLLED) {
        text_line(out, "#pragma unroll");
    } else if (loop->kind == LOOP_INDEPENDENT) {
        c_put(out, "#ifdef _OPENMP\n#pragma omp simd\n#endif\n");
    } else if (loop->kind == LOOP_THREADS) {
        c_put(out, "#ifdef _OPENMP\n#pragma omp parallel for schedule(static) num_threads(");
        c_print_value(p, out, loop->threads);
        c_put(out, ") if (");
        c_print_primary(p, out, loop->threads);
        c_put(out, " > 1)\n#endif\n");
    }
}

static void print_loop(const printer *p, text *out, const form_statement *s)
{
    const form_list advances = s->loop->advances;
    c_put(out, advances.count ? "for (" : "while (");
    if (s->variable)
        print_variable(p, out, s, true);
    c_put(out, advances.count ? "; " : "");
    c_print_value(p, out, s->loop->condition);
    for (int k = 0; k < advances.count; k++) {
        c_put(out, k ? ", " : "; ");
        c_print_value(p, out, advances.items[k]);
    }
    c_put(out, ") ");
}

static void print_statement(const printer *p, text *out, const form_statement *s, const bool *is_read)
{
    if (s->loop)
        print_loop_pragma(p, out, s->loop);
    out->depth -= s->kind == FORM_ELSE || s->kind == FORM_END;
    indent(out);

    switch (s->kind) {
    case FORM_LET:
    case FORM_DECLARE:
        print_variable(p, out, s, is_read[s->variable->variable]);
        break;
    case FORM_RETURN:
    case FORM_DO:
        c_put(out, s->kind == FORM_DO ? "" : s->value ? "return " : "return");
        if (s->value)
            c_print_value(p, out, s->value);
        break;
    case FORM_CONTINUE:
        c_put(out, "continue");
        break;
    case FORM_LOOP:
        print_loop(p, out, s);
        break;
    case FORM_ELSE:
    case FORM_IF:
        c_put(out, s->kind == FORM_ELSE ? "} else " : "");
        if (s->value) {
            c_put(out, "if (");
            c_print_value(p, out, s->value);
            c_put(out, ") ");
        }
        break;
    case FORM_END:
        c_put(out, "}\n");
        return;
    }

    const bool opens = s->kind >= FORM_LOOP;
    c_put(out, opens ? "{\n" : ";\n");
    out->depth += opens;
}

static void print_function(printer *p, text *out, const form_function *f)
{
    static const char *const starts[] = {
        [FUNCTION_ORDINARY] = "static ", [FUNCTION_INLINED] = "HBL_INLINE ", [FUNCTION_NOT_INLINED] = "HBL_APART "};
    p->names = name_variables(p->arena, f);
    const bool is_kernel = f->inlining == FUNCTION_KERNEL;
    if (is_kernel) {
        text_add(out, "HBL_KERNEL(%d, %d) %s", f->threads, f->residents, f->name);
    } else {
        c_put(out, starts[f->inlining]);
        print_declaration(p, out, f->name, f->result, false);
    }
    for (int k = 0; k < f->parameters.count; k++) {
        c_put(out, k ? ", " : "(");
        print_declaration(p, out, p->names[f->parameters.items[k]->variable], f->parameters.items[k]->type, false);
        if (is_kernel)
            text_add(out, " HBL_OFFSET(%s)", p->names[f->parameters.items[k]->variable]);
    }
    c_put(out, f->parameters.count ? ")\n{\n" : "(void)\n{\n");

    const bool *is_read = find_reads(p->arena, f);
    out->depth++;
    for (int k = 0; is_kernel && k < f->parameters.count; k++)
        text_line(out, "HBL_START(%s);", p->names[f->parameters.items[k]->variable]);
    for (const form_statement *s = f->statements; s < f->statements + f->statement_count; s++)
        if (s->kind != FORM_LET || is_read[s->variable->variable])
            print_statement(p, out, s, is_read);
    out->depth--;
    assert(out->depth == 0);
    c_put(out, "}\n\n");
}

static void print_record(const printer *p, text *out, const form_record *record)
{
    c_put(out, "typedef struct { ");
    for (const form_field *field = record->fields; field < record->fields + record->field_count; field++)
        if (field->name) {
            print_declaration(p, out, field->name, field->type, false);
            c_put(out, "; ");
        }
    text_add(out, "} %s;\n", record->name);
}

void c_print(c_file *file, const form_module *m)
{
    arena scratch = {0};
    printer p = {.arena = &scratch, .file = file, .module = m};
    file->helper_names.arena = file->helpers.arena;
    c_require(&p, "prelude", &(template_use){0});

    for (int r = 0; r < m->record_count; r++)
        print_record(&p, &file->functions, m->records[r]);
    c_put(&file->functions, m->record_count ? "\n" : "");
    for (int f = 0; f < m->function_count; f++)
        print_function(&p, &file->functions, m->functions[f]);
    arena_free(&scratch);
}

void c_require_device_prelude(c_file *file)
{
    c_print(file, &(form_module){.is_for_device = true});
}
