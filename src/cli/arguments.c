/* From the command line to settings. Not getopt_long, which takes abbreviations that a later option would break. */
#include "command.h"
#include "files/onnx_file.h"
#include "memory.h"
#include "view/terminal.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SETTINGS = 4096 };

int command_misused(const command *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = memory_vformat(format, arguments);
    va_end(arguments);
    terminal_error(EXIT_USAGE, "%s\n'hbltile %s --help' has examples and the options.", message, c->verb->name);
    free(message);
    return EXIT_USAGE;
}

const setting *command_setting(const command *c, const flag *f, const char *name)
{
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++)
        if (s->flag == f && (!name || (s->name && strcmp(s->name, name) == 0)))
            return s;
    return NULL;
}

const char *command_value(const command *c, const flag *f)
{
    const setting *s = command_setting(c, f, NULL);
    return s ? s->value : NULL;
}

/* Takes over the setting's name. */
static int add_setting(command *c, setting s)
{
    const setting *earlier = command_setting(c, s.flag, s.name);
    if (!earlier && c->setting_count < MAX_SETTINGS) {
        c->settings[c->setting_count++] = s;
        return 0;
    }
    int status = 0;
    if (!earlier)
        status = command_misused(c, "there are more than %d sizes and options", MAX_SETTINGS);
    else if (strcmp(earlier->value, s.value) != 0)
        status = command_misused(c, "%s%s%s is given twice, as '%s' and as '%s'", s.flag ? s.flag->name : "",
                                 s.flag && s.name ? " " : "", s.name ? s.name : "", earlier->value, s.value);
    free(s.name);
    return status;
}

/* "k=256" or "i,j=64". */
static int add_sizes(command *c, const char *argument)
{
    const char *equals = strchr(argument, '=');
    if (!equals && strstr(argument, ".npy") && verb_flag(c->verb, "--in"))
        return command_misused(c, "'%s' needs the name of its array, as in --in A=%s", argument, argument);
    if (!equals || !equals[1])
        return command_misused(c, "'%s' is not a size such as k=256; a program with spaces goes in quotes", argument);
    if (strstr(equals, ".npy") && verb_flag(c->verb, "--in"))
        return command_misused(c, "'%s' is not a size such as k=256; for a file, write --in %s", argument, argument);
    for (const char *name = argument; name <= equals;) {
        const int length = (int)strcspn(name, ",=");
        if (length == 0)
            return command_misused(c, "'%s' lacks a name; a size is written k=256 or i,j=64", argument);
        const int status = add_setting(c, (setting){.name = memory_format("%.*s", length, name), .value = equals + 1});
        if (status)
            return status;
        name += length + 1;
    }
    return 0;
}

/* Only such a size may come before the program. */
static bool is_plain_size(const char *argument)
{
    const char *equals = argument + strcspn(argument, "= \t\n[;:");
    return equals > argument && equals[0] == '=' && equals[1] && !equals[1 + strspn(equals + 1, "0123456789")];
}

static int add_positional(command *c, const char *argument)
{
    if (c->verb->takes_file && c->program_argument)
        return command_misused(c, "%s takes one file, and then options, not '%s'", c->verb->name, argument);
    if (c->verb->takes_file) {
        c->program_argument = argument;
        return 0;
    }
    if (!c->verb->takes_program)
        return command_misused(c, "%s takes only options, not '%s'", c->verb->name, argument);
    if (c->program_argument || is_plain_size(argument))
        return add_sizes(c, argument);
    c->program_argument = argument;
    return 0;
}

static int add_flag(command *c, const flag *f, const char *value)
{
    if (f->list)
        return add_setting(c, (setting){.flag = f, .name = memory_format("%s", value), .value = value});
    if (!f->repeatable)
        return add_setting(c, (setting){.flag = f, .value = value});
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return command_misused(c, "%s takes %s, such as A=a.npy, not '%s'", f->name, f->value, value);
    return add_setting(
        c, (setting){.flag = f, .name = memory_format("%.*s", (int)(equals - value), value), .value = equals + 1});
}

static int refuse_flag(const command *c, const char *name)
{
    for (const verb *const *other = verbs; *other; other++)
        if (verb_flag(*other, name))
            return command_misused(c, "%s has no option %s; %s has", c->verb->name, name, (*other)->name);
    const char *stem = name + strspn(name, "-");
    for (const flag *const *f = c->verb->flags; *f; f++)
        if (strncmp((*f)->name + strspn((*f)->name, "-"), stem, 3) == 0)
            return command_misused(c, "there is no option %s; the nearest is %s", name, (*f)->name);
    return command_misused(c, "there is no option %s", name);
}

/* Reads arguments[*at], and moves on to its value if that comes apart. */
static int read_flag(command *c, int count, char *const *arguments, int *at)
{
    const flag *joined = arguments[*at][2] ? verb_flag(c->verb, (char[]){'-', arguments[*at][1], '\0'}) : NULL;
    if (joined && joined->list)
        return add_flag(c, joined, arguments[*at] + 2);
    const char *equals = strchrnul(arguments[*at], '=');
    char *name = memory_format("%.*s", (int)(equals - arguments[*at]), arguments[*at]);
    const flag *f = verb_flag(c->verb, name);
    const int status = f ? 0 : refuse_flag(c, name);
    free(name);
    if (!f)
        return status;
    if (!f->value)
        return *equals ? command_misused(c, "%s takes no value", f->name) : add_flag(c, f, "true");
    if (*equals)
        return add_flag(c, f, equals + 1);
    if (++*at == count || strncmp(arguments[*at], "--", 2) == 0)
        return command_misused(c, "%s needs a value: %s %s", f->name, f->name, f->value);
    return add_flag(c, f, arguments[*at]);
}

static int pass_settings_on(command *c)
{
    if (hbltile_options_new(&c->options, &c->diag))
        return source_blame(&c->source, &c->diag);
    for (const setting *s = c->settings; s != c->settings + c->setting_count; s++) {
        hbltile_status status = HBLTILE_OK;
        if (s->flag && s->flag->for_library)
            status =
                hbltile_options_set(c->options, s->flag->list ? s->flag->list : s->flag->name + 2, s->value, &c->diag);
        else if (!s->flag && !onnx_file_is_subject(c))
            status = hbltile_options_set_size(c->options, s->name, s->value, &c->diag);
        if (status)
            return command_misused(c, "%s", c->diag.message);
    }
    return 0;
}

int command_read_arguments(command *c, int count, char *const *arguments)
{
    int flags_end = 0;
    for (; flags_end < count && strcmp(arguments[flags_end], "--") != 0; flags_end++)
        c->wants_help |= strcmp(arguments[flags_end], "--help") == 0 || strcmp(arguments[flags_end], "-h") == 0;
    if (c->wants_help)
        return 0;
    c->settings = memory_new(MAX_SETTINGS, sizeof *c->settings);
    for (int at = 0; at < count; at++) {
        const char *argument = arguments[at];
        const bool is_flag = at < flags_end && argument[0] == '-' && argument[1] && argument[1] != '>';
        const int status = is_flag           ? read_flag(c, flags_end, arguments, &at)
                           : at == flags_end ? 0
                                             : add_positional(c, argument);
        if (status)
            return status;
    }
    if (c->verb->takes_program && !c->program_argument)
        return command_misused(c, "%s needs a program: a .hbl file, - for standard input, or the text itself in quotes",
                               c->verb->name);
    if (c->verb->takes_file && !c->program_argument)
        return command_misused(c, "%s needs a file", c->verb->name);
    return pass_settings_on(c);
}
