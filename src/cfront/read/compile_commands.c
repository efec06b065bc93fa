#include "cfront/read/compile_commands.h"

#include "loopnest/table.h"

#include <fnmatch.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_PROJECT_BYTES = 256 << 20 };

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

/* A compile_commands.json that lists some file. */
typedef struct {
    json_t *entries; /* to be released */
    const char *home;
    const json_t *own;
} commands;

static const char *folder_of(arena *a, const commands *list, const json_t *entry)
{
    return within(a, list->home, string_at(entry, "directory"));
}

/* Empty if there is no such file. */
static const char *file_of(arena *a, const commands *list, const json_t *entry)
{
    char listed[PATH_MAX];
    return realpath(within(a, folder_of(a, list, entry), string_at(entry, "file")), listed)
               ? arena_format(a, "%s", listed)
               : "";
}

static bool lists(arena *a, const char *home, const char *file, commands *list)
{
    *list = (commands){json_load_file(arena_format(a, "%s/compile_commands.json", home), 0, NULL), home, NULL};
    for (size_t k = 0; (list->own = json_array_get(list->entries, k)); k++)
        if (strcmp(file_of(a, list, list->own), file) == 0)
            return true;
    json_decref(list->entries);
    return false;
}

static bool find_commands(arena *a, const char *path, commands *list)
{
    char file[PATH_MAX];
    if (!realpath(path, file))
        return false;
    char *folder = arena_format(a, "%s", file);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (lists(a, folder, file, list) || lists(a, arena_format(a, "%s/build", folder), file, list))
            return true;
    }
    return false;
}

void c_add_compile_commands(arena *a, c_input *input)
{
    commands list;
    if (!find_commands(a, input->path, &list))
        return;
    add_flags(a, words_of(a, list.own), folder_of(a, &list, list.own), input);
    json_decref(list.entries);
}

static bool read_source(arena *a, c_input *file)
{
    struct stat status;
    if (stat(file->path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > C_MAX_BYTES)
        return false;
    char *source = arena_alloc(a, (size_t)status.st_size + 1, 1);
    FILE *stream = fopen(file->path, "rb");
    if (!stream)
        return false;
    file->length = fread(source, 1, (size_t)status.st_size, stream);
    file->source = source;
    fclose(stream);
    return strlen(source) == file->length;
}

int c_project_files(arena *a, const c_input *input, c_input **files)
{
    commands list;
    *files = NULL;
    if (!find_commands(a, input->path, &list))
        return 0;

    table seen = {.arena = a};
    size_t bytes = 0;
    int count = 0;
    for (size_t k = 0; k < json_array_size(list.entries) && bytes <= MAX_PROJECT_BYTES; k++) {
        const json_t *entry = json_array_get(list.entries, k);
        c_input file = *input;
        file.path = file_of(a, &list, entry);
        void **known = table_slot(&seen, file.path, strlen(file.path));
        if (*known || fnmatch("*.c", file.path, 0) != 0 || !read_source(a, &file))
            continue;
        *known = &seen;
        bytes += file.length;
        add_flags(a, words_of(a, entry), folder_of(a, &list, entry), &file);
        *ARENA_PUSH(a, *files, count) = file;
    }
    json_decref(list.entries);
    return bytes <= MAX_PROJECT_BYTES ? count : 0;
}
