#include "cfront/read/compile_commands.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    int count;
    const char **items;
} word_list;

static const char *string_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static const char *within(arena *a, const char *folder, const char *path)
{
    return *path == '/' ? arena_format(a, "%s", path) : arena_format(a, "%s/%s", folder, path);
}

/* The format allows a shell's quotes and backslashes, but expands nothing. */
static word_list words_of(arena *a, const json_t *entry)
{
    word_list words = {0};
    const json_t *given = json_object_get(entry, "arguments");
    for (size_t k = 0; k < json_array_size(given); k++)
        if (json_is_string(json_array_get(given, k)))
            *ARENA_PUSH(a, words.items, words.count) =
                arena_format(a, "%s", json_string_value(json_array_get(given, k)));

    const char *at = given ? "" : string_at(entry, "command");
    char *end = arena_alloc(a, strlen(at) + 1, 1);
    while (*(at += strspn(at, " \t"))) {
        *ARENA_PUSH(a, words.items, words.count) = end;
        for (char quote = 0; *at && (quote || !strchr(" \t", *at)); at++) {
            if (*at == '\\' && quote != '\'' && at[1])
                *end++ = *++at;
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? 0 : *at);
            else
                *end++ = *at;
        }
        end++;
    }
    return words;
}

/* A later macro replaces an earlier one, and an earlier folder hides a later one. */
static void add_flags(arena *a, word_list words, const char *folder, c_input *input)
{
    static const struct {
        const char *start;
        bool is_path, comes_first;
    } known[] = {{"-D", false, true}, {"-U", false, true},       {"-std=", false, true},   {"-include", true, true},
                 {"-I", true, false}, {"-isystem", true, false}, {"-iquote", true, false}, {"-idirafter", true, false}};
    word_list all = {0}, last = {0};
    for (int w = 1; w < words.count; w++)
        for (size_t k = 0; k < sizeof known / sizeof *known; k++) {
            const size_t length = strlen(known[k].start);
            if (strncmp(words.items[w], known[k].start, length) != 0 || words.items[w][length] == '-' ||
                (!words.items[w][length] && w + 1 == words.count))
                continue;
            const char *value = words.items[w][length] ? words.items[w] + length : words.items[++w];
            word_list *list = known[k].comes_first ? &all : &last;
            /* `-include` also looks where `#include` does. */
            const bool is_there =
                known[k].is_path && (!known[k].comes_first || access(within(a, folder, value), F_OK) == 0);
            *ARENA_PUSH(a, list->items, list->count) =
                arena_format(a, "%s%s", known[k].start, is_there ? within(a, folder, value) : value);
            break;
        }

    for (int k = 0; k < input->argument_count + last.count; k++)
        *ARENA_PUSH(a, all.items, all.count) =
            k < input->argument_count ? input->arguments[k] : last.items[k - input->argument_count];
    input->arguments = all.items;
    input->argument_count = all.count;
}

static bool take_from(arena *a, const char *home, const char *file, c_input *input)
{
    json_t *entries = json_load_file(arena_format(a, "%s/compile_commands.json", home), 0, NULL);
    bool found = false;
    for (size_t k = 0; !found && k < json_array_size(entries); k++) {
        const json_t *entry = json_array_get(entries, k);
        const char *folder = within(a, home, string_at(entry, "directory"));
        char listed[PATH_MAX];
        found = realpath(within(a, folder, string_at(entry, "file")), listed) && strcmp(listed, file) == 0;
        if (found)
            add_flags(a, words_of(a, entry), folder, input);
    }
    json_decref(entries);
    return found;
}

void c_add_compile_commands(arena *a, c_input *input)
{
    char file[PATH_MAX];
    if (!realpath(input->path, file))
        return;
    char *folder = arena_format(a, "%s", file);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (take_from(a, folder, file, input) || take_from(a, arena_format(a, "%s/build", folder), file, input))
            return;
    }
}
