/* Runs the command as a user would: from a shell, in a scratch folder that has `examples` and a kernel cache of its
 * own. A suite gives shell_enter and shell_leave as its `init` and `fini`. */
#ifndef TESTS_CLI_SHELL_H
#define TESTS_CLI_SHELL_H

#include "base/arena.h"

#include <jansson.h>
#include <stdint.h>

#define SHELL_SUITE(name) TestSuite(name, .init = shell_enter, .fini = shell_leave, .timeout = 300)
#define MATMUL "'C[i,j] = A[i,k] * B[k,j]'"

typedef struct {
    int status;
    const char *out, *err;
} shell_result;

/* Holds whatever these functions return, until the test ends. */
extern arena shell_arena;

void shell_enter(void);
void shell_leave(void);

shell_result shell_run(const char *script);
/* Fails the test unless the script succeeds. They give its standard output, as text or parsed. */
const char *shell_output(const char *script);
json_t *shell_json(const char *script);
/* Fails the test unless the script ends with this status, prints nothing, and has these words in its message. */
void shell_expect_refusal(const char *script, int status, const char *words);
void shell_expect_words(const char *text, const char *words);

/* Follows a path such as "nests.0.name"; fails the test if it leads nowhere. */
json_t *json_at(json_t *root, const char *path);
int64_t json_integer_at(json_t *root, const char *path);

const char *shell_read_file(const char *path);
void shell_write_file(const char *path, const char *content);

#endif
