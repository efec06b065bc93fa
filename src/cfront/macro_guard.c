#include "cfront/macro_guard.h"

#include "base/text.h"

#include <string.h>

enum { LINE_BYTES = 100 };

static void add_term(text *condition, const char *term)
{
    const char *line = strrchr(text_string(condition), '\n');
    const bool is_full = strlen(line ? line : text_string(condition)) > LINE_BYTES;
    text_add(condition, "%s && %s", is_full ? " \\\n   " : "", term);
}

static const char *definedness(arena *a, const c_macro_state *m)
{
    return arena_format(a, "%sdefined %s", m->is_defined ? "" : "!", m->name);
}

/* Numbers, which can be pasted to the start or the end of a name. */
static const char *arguments_for(arena *a, const char *parameters)
{
    if (!parameters)
        return "";
    text list = {.arena = a};
    text_add(&list, "(%s", *parameters ? "1" : "");
    for (int count = 1; (parameters = strchr(parameters, ',')); parameters++)
        text_add(&list, ", %d", ++count);
    text_add(&list, ")");
    return text_string(&list);
}

/* The compiler at hand expands both the macro and a copy of the definition that was read, and folds the comparison:
 *
 *   #if 1 && defined AT && !defined scale
 *   #define HBL_WAS(i, j) ((i) * 100 + (j))
 *       hbl_same &= !__builtin_strcmp(HBL_EXPANDED(AT(1, 2)), HBL_EXPANDED(HBL_WAS(1, 2)));
 *   #undef HBL_WAS */
static const char *comparison(arena *a, const c_function *f, bool at_end)
{
    text condition = {.arena = a}, lines = condition;
    text_add(&condition, "#if 1");
    for (const c_macro_state *m = f->macro_states; m != f->macro_states + f->macro_state_count; m++) {
        if (m->at_end != at_end)
            continue;
        add_term(&condition, definedness(a, m));
        if (!m->body)
            continue;
        const char *arguments = arguments_for(a, m->parameters);
        text_line(&lines, "#define HBL_WAS%s %s", m->parameters ? arena_format(a, "(%s)", m->parameters) : "", m->body);
        text_line(&lines, "    hbl_same &= !__builtin_strcmp(HBL_EXPANDED(%s%s), HBL_EXPANDED(HBL_WAS%s));", m->name,
                  arguments, arguments);
        text_line(&lines, "#undef HBL_WAS");
    }
    return arena_format(
        a,
        "static __attribute__((__unused__)) int hbl_macros_%s_%s(void)\n{\n%s\n    int hbl_same = 1;\n%s"
        "    return hbl_same;\n#else\n    return 0;\n#endif\n}\n",
        at_end ? "after" : "before", f->name, text_string(&condition), text_string(&lines));
}

static bool has_states_at_start(const c_function *f)
{
    for (int k = 0; k < f->macro_state_count; k++)
        if (!f->macro_states[k].at_end)
            return true;
    return false;
}

const char *c_macro_guard_start(arena *a, const c_function *f)
{
    return arena_format(a, "%sstatic __attribute__((__unused__)) int hbl_macros_after_%s(void);\n",
                        has_states_at_start(f) ? comparison(a, f, false) : "", f->name);
}

const char *c_macro_guard_end(arena *a, const c_function *f)
{
    return comparison(a, f, true);
}

const char *c_macro_guard_call(arena *a, const c_function *f)
{
    const char *before = has_states_at_start(f) ? arena_format(a, "hbl_macros_before_%s() && ", f->name) : "";
    return arena_format(a, "%shbl_macros_after_%s()", before, f->name);
}

const char *c_macro_guard_condition(arena *a, const c_function *f)
{
    text condition = {.arena = a};
    text_add(&condition, "!(defined __clang__ && __FINITE_MATH_ONLY__)"); /* no pragma keeps infinities there */
    for (const c_macro_state *m = f->macro_states; m != f->macro_states + f->macro_state_count; m++) {
        if (m->chooses_code)
            add_term(&condition, definedness(a, m));
        if (m->chooses_code && m->is_tested_number)
            add_term(&condition, arena_format(a, "(%s) == %s", m->name, m->body));
    }
    return text_string(&condition);
}
