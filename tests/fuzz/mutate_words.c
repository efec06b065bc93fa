/* Most changes of a byte end at a syntax error. Changes of whole words and statements reach the stages after it. */
#include "base/random.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

enum { PIECE_BYTES = 256, TRIES = 20 };

#define PICK(state, list) (list)[random_bits(state) % (sizeof(list) / sizeof *(list))]

static const char *const numbers[] = {"0",
                                      "1",
                                      "2",
                                      "3",
                                      "-1",
                                      "0.5",
                                      "inf",
                                      "1e308",
                                      "2147483648",
                                      "4294967296",
                                      "72057594037927935",
                                      "9223372036854775807"};

/* In these, N is a name from the text, I a subscript from it, and 9 one of the numbers. */
static const char *const subscripts[] = {"+I", "-I", "+9", "*9", "+9*I", ",I"};
static const char *const endings[] = {" * N[I]",
                                      " + N[I,I]",
                                      " / N",
                                      " ^ 9",
                                      " * sum(I: N[I])",
                                      " * value(I)",
                                      " where I < I",
                                      " where I != 9",
                                      " and 9*I >= I",
                                      " pad 9",
                                      " f32",
                                      " sparse",
                                      " where stored(N[I,I])",
                                      "\narray N[I,I] sparse",
                                      " symmetric(1,2)",
                                      " antisymmetric(I,I)",
                                      "\nsize I = 9",
                                      "\nconst I = 9",
                                      "\noutput N",
                                      "\ndetach N",
                                      "\nN[I] += N[I]",
                                      "\nN[I] max= N[I,I]",
                                      "\nN *= N[I]",
                                      "\nz = N[I]^2",
                                      "\nz = N[I,I]^2",
                                      "\ng = grad(N, N)",
                                      "\ng = grad(z, N)",
                                      "\nv = vjp(N, N, u)",
                                      "\nw = jvp(N, N, d)",
                                      "\nh = hvp(N, N, e)",
                                      "\nj = jacobian(N, N)",
                                      "\nq = hessian(N, N, N)",
                                      "\nr = inverse(N)",
                                      "\ns = solve(N, N)"};
static const char *const blocks[] = {"repeat 9 {", "repeat 9 until N < 9 {", "for I {", "fixpoint N tol 9 {"};

typedef struct {
    char *text;
    size_t size, room;
    uint64_t state;
} mutation;

typedef struct {
    size_t at, length;
} word;

static bool in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Of the kind 'N', 'I' or '9', if one is soon found. */
static word some_word(mutation *m, char kind)
{
    word w = {0};
    for (int tries = 0; tries < TRIES; tries++) {
        w = (word){random_bits(&m->state) % m->size, 0};
        while (w.at > 0 && in_word(m->text[w.at - 1]))
            w.at--;
        while (w.at + w.length < m->size && in_word(m->text[w.at + w.length]))
            w.length++;
        const char *opened = memrchr(m->text, '[', w.at), *closed = memrchr(m->text, ']', w.at);
        if (w.length && kind == (isdigit((unsigned char)m->text[w.at]) ? '9' : opened > closed ? 'I' : 'N'))
            break;
    }
    return w;
}

static void replace(mutation *m, word old, const char *pattern)
{
    char piece[PIECE_BYTES] = "";
    for (; *pattern; pattern++) {
        const size_t used = strlen(piece);
        if (*pattern == 'N' || *pattern == 'I') {
            const word w = some_word(m, *pattern);
            snprintf(piece + used, sizeof piece - used, "%.*s", (int)w.length, m->text + w.at);
        } else {
            snprintf(piece + used, sizeof piece - used, "%s",
                     *pattern == '9' ? PICK(&m->state, numbers) : (char[]){*pattern, 0});
        }
    }
    const size_t length = strlen(piece);
    if (m->size - old.length + length > m->room)
        return;
    memmove(m->text + old.at + length, m->text + old.at + old.length, m->size - old.at - old.length);
    memcpy(m->text + old.at, piece, length);
    m->size += length - old.length;
}

static word end_of_statement(mutation *m, size_t from)
{
    size_t at = from + (random_bits(&m->state) % (m->size - from + 1));
    while (at < m->size && m->text[at] != '\n' && m->text[at] != ';')
        at++;
    return (word){at, 0};
}

static void add_block(mutation *m)
{
    word start = end_of_statement(m, 0);
    start.at = start.at < m->size ? start.at + 1 : 0;
    replace(m, end_of_statement(m, start.at), " }");
    replace(m, start, PICK(&m->state, blocks));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static const char *const kinds[] = {"N", "I", "9"};
    mutation m = {(char *)data, size, room, seed};
    const int64_t choice = random_between(&m.state, 0, 9);
    if (!size || size > room || choice < 3)
        return LLVMFuzzerMutate(data, size, room);
    const char *kind = PICK(&m.state, kinds);
    const word subscript = some_word(&m, 'I');
    if (choice < 6)
        replace(&m, some_word(&m, *kind), kind);
    else if (choice == 6)
        replace(&m, (word){subscript.at + subscript.length, 0}, PICK(&m.state, subscripts));
    else if (choice == 7)
        add_block(&m);
    else
        replace(&m, end_of_statement(&m, 0), PICK(&m.state, endings));
    return m.size;
}
