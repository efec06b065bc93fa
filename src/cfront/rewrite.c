/* The routines go last, where their headers cannot get ahead of a feature macro such as _GNU_SOURCE. */
#include "cfront/rewrite.h"

#include "base/utf8.h"
#include "cfront/routine.h"
#include "codegen/c/name.h"
#include "exec/emit/emit.h"
#include "exec/emit/emit_call.h"
#include "exec/emit/emit_family.h"
#include "loopnest/table.h"

#include <math.h>
#include <string.h>

static void write_generic(c_file *shared, const c_generic_routine *r, const machine *m, table *written)
{
    static const double minor_share = 1.0 / 16; /* of the points of the routine's largest statement */
    arena *a = shared->functions.arena;
    double most = 0;
    for (int k = 0; k < r->family_count; k++)
        most = fmax(most, (double)nest_box_points(r->families[k].model));

    for (int k = 0; k < r->family_count; k++) {
        const c_family *own = &r->families[k];
        const bool is_minor = (double)nest_box_points(own->model) < minor_share * most;
        const kernel_family family = kernel_family_plan(a, own->model, &own->open, m, is_minor);
        emit_family(shared, &family, arena_format(a, "%s_family%d", r->name, k), written);
    }
    text_add(&shared->functions, "%s\n", r->definition);
}

const char *c_rewrite_routines(arena *a, const c_file_plan *file, const program *const *optimized, const machine *m,
                               const plan_options *options, hbltile_diag *diag)
{
    c_file shared = {.helpers.arena = a, .functions.arena = a};
    for (int k = 0; k < file->routine_count; k++)
        if (!c_routine_write(&shared, &file->routines[k], optimized[k], m, options, diag))
            return NULL;

    if (file->generic_count)
        emit_generic_runtime(&shared.functions);
    table written = {.arena = a};
    for (int k = 0; k < file->generic_count; k++)
        write_generic(&shared, &file->generics[k], m, &written);
    return file->routine_count || file->generic_count ? emit_routines_text(&shared) : "";
}

static bool has_word(const char *code, const char *word)
{
    for (const char *at = code; (at = strstr(at, word)); at++)
        if ((at == code || !c_name_character(at[-1])) && !c_name_character(at[strlen(word)]))
            return true;
    return false;
}

static bool is_listed(const char *const *names, int count, const char *name)
{
    for (int k = 0; k < count; k++)
        if (strcmp(names[k], name) == 0)
            return true;
    return false;
}

/* Whether a macro of this name would break the routines. The system's headers may define those of its library. */
static bool is_plain_name(const char *name)
{
    static const char *const redefinable[] = {"defined", "inline", "restrict"};
    return *name >= 'a' && *name <= 'z' && strncmp(name, "hbl", strlen("hbl")) != 0 && !c_name_in_library(name) &&
           !is_listed(redefinable, sizeof redefinable / sizeof *redefinable, name);
}

/* "defined row || defined sum || …" */
static const char *any_name_is_macro(arena *a, const char *code)
{
    enum { NAMES_IN_LINE = 6 };
    text condition = {.arena = a};
    table seen = {.arena = a};
    for (const char *at = code, *end; *at; at = end) {
        const char *comment_end = strncmp(at, "/*", 2) == 0 ? strstr(at, "*/") : NULL;
        for (end = comment_end ? comment_end : at + 1; c_name_character(*at) && c_name_character(*end);)
            end++;
        if (!c_name_character(*at) || table_find(&seen, at, (size_t)(end - at)))
            continue;

        char *name = arena_format(a, "%.*s", (int)(end - at), at);
        if (!is_plain_name(name))
            continue;
        const char *joiner = seen.count % NAMES_IN_LINE ? " || " : " || \\\n    ";
        text_add(&condition, "%sdefined %s", seen.count ? joiner : "", name);
        *table_slot(&seen, at, (size_t)(end - at)) = name;
    }
    return text_string(&condition);
}

/* A macro that is given only when the file is compiled cannot be set aside by name. If it clashes, each routine fails,
 * so that the loops run. */
static const char *unless_names_clash(arena *a, const c_file_plan *file, const char *routines)
{
    if (!*routines)
        return routines;
    text out = {.arena = a};
    text_add(&out, "#if %s\n#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n", any_name_is_macro(a, routines));
    for (const c_routine *r = file->routines; r < file->routines + file->routine_count; r++)
        text_add(&out, "static int %s(%s) { return 1; }\n", r->name, emit_parameters(a, r->program, true));
    for (int k = 0; k < file->generic_count; k++)
        text_add(&out, "static int %s(" C_GENERIC_PARAMETERS ") { return 1; }\n", file->generics[k].name);
    text_add(&out, "#else\n%s#endif\n", routines);
    return text_string(&out);
}

/* The file's macros must not touch the routines or their headers, nor may those declare one of its globals again. */
static void add_shielded(text *out, const c_tree *tree, const char *routines)
{
    text restore = {.arena = out->arena};
    for (int k = 0; k < tree->macro_count + tree->global_count; k++) {
        const bool is_macro = k < tree->macro_count;
        const char *name = is_macro ? tree->macros[k] : tree->globals[k - tree->macro_count];
        const bool is_used = has_word(routines, name), is_librarys = c_name_in_library(name);
        if (*name == '_' || is_listed(tree->macros, is_macro ? k : tree->macro_count, name) ||
            (is_macro ? !is_used && !is_librarys : is_used || !is_librarys))
            continue;
        text_add(out, "#pragma push_macro(\"%s\")\n#undef %s\n", name, name);
        if (!is_macro)
            text_add(out, "#define %s hbl_unused_%s\n", name, name);
        text_add(&restore, "#pragma pop_macro(\"%s\")\n", name);
    }
    text_add(out, "%s%s", routines, text_string(&restore));
}

/* A file that has some functions tuned already has the first prefixes taken. */
static const char *generation_after(arena *a, const char *source)
{
    const char *number = "";
    for (int k = 2; has_word(source, arena_format(a, "hbl%s_apart", number)); k++)
        number = arena_format(a, "%d", k);
    return number;
}

/* The code with the number put into each name that starts with hbl_ or HBL_. */
static const char *renamed(arena *a, const char *code, const char *number)
{
    text out = {.arena = a};
    const char *done = code;
    for (const char *at = code; *number && *at; at++)
        if ((at == code || !c_name_character(at[-1])) && (!strncmp(at, "hbl_", 4) || !strncmp(at, "HBL_", 4))) {
            text_add(&out, "%.*s%s", (int)(at + 3 - done), done, number);
            done = at + 3;
        }
    text_add(&out, "%s", done);
    return text_string(&out);
}

/* For the start of the file, where no header has been read. */
static const char *without_typedefs(arena *a, const char *parameters)
{
    text out = {.arena = a};
    const char *done = parameters;
    for (const char *at; (at = strstr(done, "_t ")); done = at + strlen("_t")) {
        const char *bits = at;
        while (bits > done && strchr("123468", bits[-1]))
            bits--;
        text_add(&out, "%.*s__INT%.*s_TYPE__", (int)(bits - strlen("int") - done), done, (int)(at - bits), bits);
    }
    text_add(&out, "%s", done);
    return text_string(&out);
}

const char *c_rewrite_file(arena *a, const c_file_plan *file, const char *routines)
{
    if (!file->edit_count)
        return file->source;
    int done = (int)utf8_start(file->source, file->length);
    const char *number = generation_after(a, file->source);
    text out = {.arena = a};
    text_add(
        &out,
        "%.*s/* hbltile has tuned this file's loops. Build it with -O2 -march=native -fopenmp, and link -lm. */\n%s",
        done, file->source, renamed(a, file->prelude, number));
    text_add(&out, "%s", renamed(a, file->macro_prelude, number));
    for (const c_routine *r = file->routines; r < file->routines + file->routine_count; r++)
        text_add(&out, "static __attribute__((__unused__)) int %s(%s);\n", renamed(a, r->name, number),
                 without_typedefs(a, emit_parameters(a, r->program, false)));
    for (int k = 0; k < file->generic_count; k++)
        text_add(&out, "static __attribute__((__unused__)) int %s(const long long *, void *const *);\n",
                 renamed(a, file->generics[k].name, number));
    text_add(&out, "\n");
    for (const c_edit *edit = file->edits; edit < file->edits + file->edit_count; done = edit++->end) {
        const char *added = renamed(a, arena_format(a, "%s%s%s", edit->tuned, edit->generic, edit->before), number);
        text_add(&out, "%.*s%s%.*s%s", edit->begin - done, file->source + done, added, edit->end - edit->begin,
                 file->source + edit->begin, edit->after);
    }
    text_add(&out, "%s\n\n/* From here on, all is written by hbltile. */\n%s", file->source + done,
             renamed(a, file->macro_postlude, number));
    add_shielded(&out, &file->tree, renamed(a, unless_names_clash(a, file, routines), number));
    return text_string(&out);
}
