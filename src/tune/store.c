#include "tune/store.h"

#include "exec/compiler/cache_folder.h"
#include "io/output.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

enum { NAME_BYTES = 16, MAX_FILE_BYTES = 1 << 16 };

static const char *path_of(arena *a, const char *folder, const store_key *key)
{
    const char *named = arena_format(a, "%s\n%s\n%s", key->machine->cpu, key->machine->vector.name, key->subject);
    struct sha256_ctx hash;
    uint8_t digest[NAME_BYTES];
    char name[BASE16_ENCODE_LENGTH(NAME_BYTES) + 1] = "";
    sha256_init(&hash);
    sha256_update(&hash, strlen(named), (const uint8_t *)named);
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(name, sizeof digest, digest);
    return arena_format(a, "%s/%s-%s.json", folder, key->kind, name);
}

json_t *store_load(arena *a, const store_key *key)
{
    const char *folder = cache_folder_find(a, key->folder);
    json_t *object = folder ? json_load_file(path_of(a, folder, key), 0, NULL) : NULL;
    json_int_t version = json_integer_value(json_object_get(object, "version"));
    if (version >= 1 && version <= key->version)
        return object;
    json_decref(object);
    return NULL;
}

bool store_save(arena *a, const store_key *key, json_t *object, hbltile_diag *diag)
{
    char *bytes = ARENA_NEW(a, char, MAX_FILE_BYTES);
    json_t *whole =
        json_pack("{ss si ss}", "format", key->kind, "version", key->version, "vector_unit", key->machine->vector.name);
    size_t length = json_object_update_new(whole, object)
                        ? 0
                        : json_dumpb(whole, bytes, MAX_FILE_BYTES, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    json_decref(whole);
    if (length == 0 || length >= MAX_FILE_BYTES)
        arena_exhausted();
    bytes[length++] = '\n';
    const char *folder = cache_folder_open(a, key->folder, diag), *path = folder ? path_of(a, folder, key) : NULL;
    return path && output_save(path, bytes, length, diag);
}
