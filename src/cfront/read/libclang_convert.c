/* From libclang's cursors to the tree. Places come from the file as it is written, and all else from its expanded
 * copy, whose cursors have the same shape. */
#include "cfront/read/jumps.h"
#include "cfront/read/libclang.h"
#include "loopnest/table.h"

#include <string.h>

#define LABEL_TEXT "a label in a function with `goto`"

enum { MAX_ELEMENT_HINTS = 64 };

typedef struct {
    CXCursor written, copy;
} cursor_pair;

typedef struct {
    arena *arena;
    const c_unit *written, *expanded;
    c_function *function;
    CXCursor *declarations; /* of each symbol, in the copy */
    int declaration_count, nodes, height;
    const char *failure;
    table records;
} converter;

static c_node *convert(converter *c, cursor_pair p);

static void set_element(c_type *t, CXType element)
{
    static const struct {
        const char *spelling;
        enum CXTypeKind kind;
        bool is_unsigned;
    } elements[] = {{"float", CXType_Float, false},
                    {"double", CXType_Double, false},
                    {"_Bool", CXType_Bool, true},
                    {"char", CXType_Char_S, false},
                    {"char", CXType_Char_U, true},
                    {"signed char", CXType_SChar, false},
                    {"unsigned char", CXType_UChar, true},
                    {"short", CXType_Short, false},
                    {"unsigned short", CXType_UShort, true},
                    {"int", CXType_Int, false},
                    {"unsigned", CXType_UInt, true},
                    {"long", CXType_Long, false},
                    {"unsigned long", CXType_ULong, true},
                    {"long long", CXType_LongLong, false},
                    {"unsigned long long", CXType_ULongLong, true}};
    if (element.kind == CXType_Enum)
        element = libclang.getCanonicalType(libclang.getEnumDeclIntegerType(libclang.getTypeDeclaration(element)));
    for (size_t k = 0; k < sizeof elements / sizeof *elements; k++)
        if (elements[k].kind == element.kind) {
            t->kind = k < 2 ? C_TYPE_REAL : C_TYPE_INTEGER;
            t->element = elements[k].spelling;
            t->bytes = (int)libclang.Type_getSizeOf(element);
            t->is_unsigned = elements[k].is_unsigned;
        }
}

static c_type type_of(converter *c, CXCursor cursor);

static const c_record *record_of(converter *c, CXCursor declaration, const char *spelling)
{
    const char *key = arena_format(c->arena, "%s %d", spelling, libclang_begin(c->expanded, declaration, NULL));
    void **known = table_slot(&c->records, key, strlen(key));
    if (!*known) {
        c_record *made = *known = ARENA_NEW(c->arena, c_record, 1);
        const cursor_list parts = libclang_children(c->arena, declaration);
        bool is_plain = declaration.kind == CXCursor_StructDecl;
        for (const CXCursor *part = parts.items; is_plain && part != parts.items + parts.count; part++) {
            is_plain = !libclang.Cursor_isAnonymousRecordDecl(*part) && !libclang.Cursor_isBitField(*part);
            if (part->kind != CXCursor_FieldDecl)
                continue;
            const struct c_member member = {{libclang_text(c->arena, libclang.getCursorSpelling(*part)),
                                             libclang.Cursor_getOffsetOfField(*part) / CHAR_BIT},
                                            type_of(c, *part)};
            *ARENA_PUSH(c->arena, made->members, made->count) = member;
        }
        made->count = is_plain ? made->count : 0;
    }
    return ((const c_record *)*known)->count ? *known : NULL;
}

static c_type type_of(converter *c, CXCursor cursor)
{
    arena *a = c->arena;
    CXType type = libclang.getCanonicalType(libclang.getCursorType(cursor));
    c_type t = {.element = "", .is_restrict = libclang.isRestrictQualifiedType(type)};
    bool is_volatile = libclang.isVolatileQualifiedType(type);
    if (type.kind == CXType_Pointer) {
        t.is_pointer = true;
        t.rank = 1;
        type = libclang.getPointeeType(type);
    }
    for (; t.rank < C_MAX_RANK && libclang.getArrayElementType(type).kind != CXType_Invalid; t.rank++) {
        is_volatile |= libclang.isVolatileQualifiedType(type);
        t.extents[t.rank] = type.kind == CXType_ConstantArray ? libclang.getArraySize(type) : 0;
        type = libclang.getArrayElementType(type);
    }
    while ((t.rank == 1 || (t.has_row_pointers && t.rank < C_MAX_RANK)) && type.kind == CXType_Pointer &&
           !libclang.isVolatileQualifiedType(type)) {
        t = (c_type){.element = "", .rank = t.rank + 1, .is_pointer = true, .has_row_pointers = true};
        type = libclang.getPointeeType(type);
    }
    is_volatile |= libclang.isVolatileQualifiedType(type);
    if (!is_volatile)
        set_element(&t, type);
    if (!is_volatile && type.kind == CXType_Record) {
        t.element =
            libclang_text(a, libclang.getTypeSpelling(libclang.getCursorType(libclang.getTypeDeclaration(type))));
        t.bytes = (int)libclang.Type_getSizeOf(type);
        t.record = t.rank ? NULL : record_of(c, libclang.getTypeDeclaration(type), t.element);
    }
    if (cursor.kind == CXCursor_ParmDecl && t.rank) { /* whatever it is declared as, it is a pointer */
        t.is_pointer = true;
        t.extents[0] = 0;
    }
    return t;
}

static const char *copied_text(const converter *c, int begin, int end)
{
    const char *source = c->expanded->source;
    for (; begin < end && source[begin] == ' '; begin++)
        continue;
    for (; end > begin && source[end - 1] == ' '; end--)
        continue;
    return begin < 0 || end <= begin ? "?" : arena_format(c->arena, "%.*s", end - begin, source + begin);
}

/* Without attributes, and mentions of types. */
static cursor_list code_in(arena *a, CXCursor parent)
{
    const cursor_list all = libclang_children(a, parent);
    cursor_list code = {0, all.items};
    for (const CXCursor *child = all.items; child != all.items + all.count; child++)
        if ((child->kind < CXCursor_FirstRef || child->kind > CXCursor_LastRef) &&
            (child->kind < CXCursor_FirstAttr || child->kind > CXCursor_LastAttr))
            code.items[code.count++] = *child;
    return code;
}

static cursor_pair *children_of(converter *c, cursor_pair p, int *count)
{
    const cursor_list written = code_in(c->arena, p.written), copy = code_in(c->arena, p.copy);
    if (written.count != copy.count || p.written.kind != p.copy.kind)
        c->failure = "its macros cannot be expanded";
    cursor_pair *children = ARENA_NEW(c->arena, cursor_pair, copy.count);
    *count = 0;
    for (int k = 0; k < copy.count && !c->failure; k++)

        children[(*count)++] = (cursor_pair){written.items[k], copy.items[k]};
    return children;
}

static void add_hints(arena *a, CXCursor definition, c_symbol *s)
{
    s->has_hint = libclang_hint(definition, &s->hint);
    const CXCursor list = libclang.Cursor_getVarDeclInitializer(definition);
    if (list.kind != CXCursor_InitListExpr || s->type.kind != C_TYPE_INTEGER || s->type.rank != 1)
        return;

    const cursor_list elements = libclang_children(a, list);
    int64_t number = 0;
    for (int k = 0;
         k < elements.count && k < MAX_ELEMENT_HINTS && libclang_value(elements.items[k], &(double){0}, &number); k++)
        *ARENA_PUSH(a, s->element_hints, s->element_hint_count) = number;
}

static c_symbol *symbol_of(converter *c, CXCursor declaration, const char *spelling, const c_node *owner)
{
    c_function *f = c->function;
    declaration = libclang.getCanonicalCursor(declaration);
    for (int k = 0; k < c->declaration_count; k++)
        if (libclang.equalCursors(c->declarations[k], declaration) &&
            (!owner || c_node_equal(owner, f->symbols[k]->owner)))
            return f->symbols[k];
    c_symbol *s =
        c_function_add_symbol(c->arena, f, &(c_symbol){spelling, .type = type_of(c, declaration), .owner = owner});
    s->is_automatic = !owner && libclang.Cursor_hasVarDeclGlobalStorage(declaration) != 1;
    s->is_thread_local = libclang.getCursorTLSKind(declaration) != CXTLS_None;
    s->declared_at = libclang_begin(c->expanded, declaration, NULL);
    if (declaration.kind == CXCursor_VarDecl && !libclang.Cursor_isNull(libclang.getCursorDefinition(declaration)))
        add_hints(c->arena, libclang.getCursorDefinition(declaration), s);
    *ARENA_PUSH(c->arena, c->declarations, c->declaration_count) = declaration;
    return s;
}

static void add_child(converter *c, c_node *n, cursor_pair child)
{
    const c_node *converted = convert(c, child);
    *ARENA_PUSH(c->arena, n->children, n->count) = converted;
}

/* Its children are its extents, the innermost first, and then its initializer. */
static void convert_variable(converter *c, c_node *n, cursor_pair p, const cursor_pair *children, int count)
{
    c_symbol *s = symbol_of(c, p.copy, libclang_text(c->arena, libclang.getCursorSpelling(p.copy)), NULL);
    const bool initialised = count && !libclang.Cursor_isNull(libclang.Cursor_getVarDeclInitializer(p.copy));
    const int written = count - initialised;
    const int first = s->type.is_pointer && written < s->type.rank ? 1 : 0;
    for (int k = 0; k < written && first + written <= s->type.rank && !s->type.has_row_pointers; k++)
        s->extents[first + written - 1 - k] = convert(c, children[k]);
    n->kind = C_VARIABLE;
    n->symbol = s;
    s->declaration = p.copy.kind == CXCursor_VarDecl ? n : NULL;
    if (initialised)
        add_child(c, n, children[count - 1]);
}

static bool convert_number(converter *c, c_node *n, CXCursor copy)
{
    if (n->type.kind == C_TYPE_OTHER || n->type.rank || !libclang_value(copy, &n->real, &n->integer))
        return false;
    const bool is_literal = copy.kind == CXCursor_IntegerLiteral || copy.kind == CXCursor_FloatingLiteral;
    n->kind = C_NUMBER;
    n->text = is_literal ? copied_text(c, libclang_begin(c->expanded, copy, NULL), libclang_end(c->expanded, copy))
                         : arena_format(c->arena, "((%s)%lld)", n->type.element, (long long)n->integer);
    return true;
}

static bool convert_name(converter *c, c_node *n, CXCursor copy)
{
    const CXCursor declaration = libclang.getCursorReferenced(copy);
    if (declaration.kind == CXCursor_EnumConstantDecl) {
        n->enumerator = libclang_text(c->arena, libclang.getCursorSpelling(copy));
        return convert_number(c, n, copy);
    }
    if (declaration.kind != CXCursor_VarDecl && declaration.kind != CXCursor_ParmDecl)
        return false;
    n->kind = C_NAME;
    n->symbol = symbol_of(c, declaration, libclang_text(c->arena, libclang.getCursorSpelling(copy)), NULL);
    n->type = n->symbol->type;
    return true;
}

/* That of a variable is a symbol, but `points[i].x` is another place for each i. */
static void convert_member(converter *c, c_node *n, CXCursor copy)
{
    const CXCursor field = libclang.getCursorReferenced(copy);
    n->text = "a bit field";
    if (n->count != 1 || libclang.Cursor_isBitField(field))
        return;

    const c_node *whole = n->children[0];
    const bool overlaps = libclang.getCursorSemanticParent(field).kind != CXCursor_StructDecl;
    n->text = libclang_text(c->arena, libclang.getCursorSpelling(field));
    n->field = ARENA_COPY(c->arena,
                          (&(c_field){n->text, overlaps ? -1 : libclang.Cursor_getOffsetOfField(field) / CHAR_BIT}), 1);
    n->kind = C_MEMBER;
    if (whole->kind == C_NAME) {
        const char *spelling = copied_text(c, libclang_begin(c->expanded, copy, NULL), libclang_end(c->expanded, copy));
        c_symbol *member = symbol_of(c, field, spelling, whole);
        member->field = n->field;
        n->symbol = member;
        n->kind = C_NAME;
        n->text = "";
        n->count = 0;
    } else if (whole->type.rank) {
        c_node *pointed = c_node_make(c->arena, whole, C_UNARY, "*", whole, NULL, NULL);
        pointed->type = c_type_of_element(&whole->type);
        n->children[0] = pointed;
    }
}

/* Gives each loop all four parts. One that is not written, or comes after the body, has no bytes. */
static void convert_loop(const converter *c, c_node *n, CXCursor copy, const cursor_pair *children)
{
    const c_node *parts[4] = {0};
    n->is_postfix = copy.kind == CXCursor_DoStmt;
    for (int k = 0; k < n->count; k++) {
        const CXCursor child = children[k].copy;
        int place = k == (n->is_postfix ? 0 : n->count - 1) ? 3 : 1;
        if (copy.kind == CXCursor_ForStmt && place == 1) {
            const int before = libclang_begin(c->expanded, child, NULL) - libclang_begin(c->expanded, copy, NULL);
            place = before == (int)strlen("for (")                                 ? 0
                    : c->expanded->source[libclang_end(c->expanded, child)] == ';' ? 1
                                                                                   : 2;
        }
        parts[place] = n->children[k];
    }

    for (int k = 0; k < 3; k++) {
        if (parts[k] && !n->is_postfix)
            continue;
        c_node *part = parts[k] ? (c_node *)parts[k]
                       : k == 1 ? (c_node *)c_node_long_number(c->arena, n, 1)
                                : c_node_block(c->arena, n);
        part->begin = part->end = k ? parts[k - 1]->end : n->begin;
        parts[k] = part;
    }
    n->kind = C_FOR;
    n->children = ARENA_COPY(c->arena, parts, n->count = 4);
}

/* A label that nothing jumps to only names its statement. */
static void drop_labels(const c_node *n)
{
    for (int k = 0; k < n->count; k++) {
        const c_node *child = n->children[k];
        drop_labels(child);
        if (!c_is(child, C_OTHER, LABEL_TEXT) || child->count != 1)
            continue;
        const c_node_kind kind = child->children[0]->kind;
        if (kind == C_BLOCK) /* its text must still start with a brace */
            ((c_node *)child)->kind = C_BLOCK;
        else
            ((c_node *)(n->children[k] = child->children[0]))->begin = child->begin;
    }
}

static void convert_operator(const converter *c, c_node *n, CXCursor copy, const cursor_pair *operands)
{
    const c_unit *u = c->expanded;
    const int first = libclang_begin(u, operands[0].copy, NULL), past_first = libclang_end(u, operands[0].copy);
    n->kind = n->count == 1 ? C_UNARY : C_BINARY;
    n->is_postfix = n->count == 1 && libclang_begin(u, copy, NULL) == first;
    n->text = n->count == 2   ? copied_text(c, past_first, libclang_begin(u, operands[1].copy, NULL))
              : n->is_postfix ? copied_text(c, past_first, libclang_end(u, copy))
                              : copied_text(c, libclang_begin(u, copy, NULL), first);
}

/* As written, since the copy ends before any definition that follows. */
static void convert_call(const converter *c, c_node *n, CXCursor written)
{
    const CXCursor function = libclang.getCursorReferenced(written),
                   definition = libclang.getCursorDefinition(function);
    n->text = "a call through a pointer";
    if (function.kind != CXCursor_FunctionDecl || n->count < 1)
        return;
    n->kind = C_CALL;
    n->text = libclang_text(c->arena, libclang.getCursorSpelling(function));
    n->is_user_defined = !libclang.Cursor_isNull(definition) &&
                         !libclang.Location_isInSystemHeader(libclang.getCursorLocation(definition));
    n->is_external = libclang.Cursor_isNull(definition) &&
                     !libclang.Location_isInSystemHeader(libclang.getCursorLocation(function)) &&
                     !c_pure_function(c->arena, n);
    n->children++;
    n->count--;
}

static const char *description_of(enum CXCursorKind kind)
{
    switch (kind) {
    case CXCursor_SwitchStmt:
        return "`switch`";
    case CXCursor_CaseStmt:
    case CXCursor_DefaultStmt:
        return C_CASE_TEXT;
    case CXCursor_ReturnStmt:
        return C_RETURN_TEXT;
    case CXCursor_GotoStmt:
    case CXCursor_IndirectGotoStmt:
        return C_GOTO_TEXT;
    case CXCursor_LabelStmt:
        return LABEL_TEXT;
    case CXCursor_InitListExpr:
        return C_LIST_TEXT;
    default:
        return "this construct";
    }
}

/* libclang shows `.x = 1` as a conversion to void. */
static bool has_designators(const cursor_pair *children, int count)
{
    for (int k = 0; k < count; k++)
        if (libclang.getCursorType(children[k].copy).kind == CXType_Void)
            return true;
    return false;
}

static void classify(converter *c, c_node *n, cursor_pair p, const cursor_pair *children)
{
    const CXCursor copy = p.copy;
    const enum CXCursorKind kind = copy.kind;
    if (kind == CXCursor_CompoundStmt || kind == CXCursor_NullStmt)
        n->kind = C_BLOCK;
    else if (n->is_loop)
        convert_loop(c, n, copy, children);
    else if (kind == CXCursor_IfStmt)
        n->kind = C_IF;
    else if (kind == CXCursor_ContinueStmt)
        n->kind = C_CONTINUE;
    else if (kind == CXCursor_BreakStmt)
        n->kind = C_BREAK;
    else if (kind == CXCursor_DeclStmt)
        n->kind = C_DECLARATIONS;
    else if (kind == CXCursor_ArraySubscriptExpr)
        n->kind = C_SUBSCRIPT;
    else if (kind == CXCursor_ConditionalOperator)
        n->kind = C_CONDITIONAL;
    else if ((kind == CXCursor_CStyleCastExpr || kind == CXCursor_UnexposedExpr) && n->count == 1)
        n->kind = C_CAST;
    else if (kind == CXCursor_UnaryOperator || kind == CXCursor_BinaryOperator ||
             kind == CXCursor_CompoundAssignOperator)
        convert_operator(c, n, copy, children);
    else if (kind == CXCursor_CallExpr)
        convert_call(c, n, p.written);
    else if (kind == CXCursor_MemberRefExpr)
        convert_member(c, n, copy);
    else if (kind == CXCursor_InitListExpr && !n->type.rank && has_designators(children, n->count))
        n->text = "a list of named initial values";
    else if (kind != CXCursor_DeclRefExpr || !convert_name(c, n, copy))
        n->text = description_of(kind);
}

/* A conversion that C makes by itself stays only if it gives an integer. The others follow from the types. */
static c_node *without_implicit_cast(c_node *cast)
{
    c_node *operand = (c_node *)cast->children[0];
    const c_type *to = &cast->type, *from = &operand->type;
    if (to->kind == C_TYPE_INTEGER && !to->rank && (from->kind == C_TYPE_REAL || to->bytes < from->bytes))
        return cast;
    operand->is_unsigned |= cast->is_unsigned;
    return operand;
}

static bool is_idle(const c_node *n)
{
    return n->kind == C_CAST && n->children[0]->kind == C_NUMBER;
}

/* An expression of type void, as the statement that it amounts to. `assert` expands to one of these:
 *   (void)0        test ? (void)0 : fail()        (void)sizeof test, __extension__({ if (test) ; else fail(); }) */
static void take_as_statement(c_node *n, enum CXCursorKind kind)
{
    const c_node *last = n->count ? n->children[n->count - 1] : n;
    const bool wraps = kind == CXCursor_StmtExpr || c_is(n, C_UNARY, "__extension__") ||
                       (c_is(n, C_BINARY, ",") && n->children[0]->kind == C_BLOCK);
    if (n->kind == C_CONDITIONAL) {
        n->kind = C_IF;
    } else if (is_idle(n) || (wraps && last->kind == C_BLOCK && !c_node_has_loop(n))) {
        n->count = is_idle(n) ? 0 : n->count;
        n->kind = C_BLOCK;
        n->text = "";
    }
}

static c_node *convert(converter *c, cursor_pair p)
{
    c_node *n = ARENA_NEW(c->arena, c_node, 1);
    const enum CXCursorKind kind = p.copy.kind;
    *n = (c_node){.text = "", .type = type_of(c, p.copy), .end = libclang_end(c->written, p.written)};
    n->begin = libclang_begin(c->written, p.written, &n->at);
    n->is_unsigned = n->type.is_unsigned && !n->type.rank && n->type.bytes >= 4;
    n->is_loop = kind == CXCursor_ForStmt || kind == CXCursor_WhileStmt || kind == CXCursor_DoStmt;
    c->function->has_goto |= kind == CXCursor_GotoStmt || kind == CXCursor_IndirectGotoStmt;
    if (++c->nodes > C_MAX_NODES || c->height > C_MAX_HEIGHT)
        c->failure = "it is too long or too deeply nested";
    const bool is_constant = kind == CXCursor_IntegerLiteral || kind == CXCursor_FloatingLiteral ||
                             kind == CXCursor_CharacterLiteral || kind == CXCursor_UnaryExpr;
    if (c->failure || (is_constant && convert_number(c, n, p.copy)))
        return n;
    int count;
    const cursor_pair *children = children_of(c, p, &count);
    c->height++;
    if (kind == CXCursor_VarDecl || kind == CXCursor_ParmDecl)
        convert_variable(c, n, p, children, count);
    for (int k = 0; k < count && n->kind != C_VARIABLE; k++)
        add_child(c, n, children[k]);
    c->height--;
    if (c->failure || n->kind == C_VARIABLE)
        return n;
    const bool is_hint = kind == CXCursor_UnexposedStmt && count && n->children[count - 1]->is_loop; /* as to unroll */
    if (is_hint)
        return (c_node *)n->children[count - 1];
    if (count == 1 && (kind == CXCursor_ParenExpr || (kind == CXCursor_CompoundLiteralExpr && n->type.record)))
        return (c_node *)n->children[0];
    classify(c, n, p, children);
    if (libclang.getCursorType(p.copy).kind == CXType_Void)
        take_as_statement(n, kind);
    if (kind == CXCursor_SwitchStmt)
        c_switch_to_ifs(c->arena, n);
    return kind == CXCursor_UnexposedExpr && n->kind == C_CAST ? without_implicit_cast(n) : n;
}

bool libclang_convert(const c_unit *written, CXCursor function, const c_unit *expanded, CXCursor copy, c_function *f,
                      hbltile_diag *diag)
{
    converter c = {.arena = written->arena, .written = written, .expanded = expanded, .function = f};
    c.records.arena = c.arena;
    position at = NOWHERE;
    int count;
    f->source = written->source;
    f->begin = libclang_begin(written, function, &at);
    const cursor_pair *children = children_of(&c, (cursor_pair){function, copy}, &count);
    for (int k = 0; k < count; k++) {
        if (children[k].copy.kind == CXCursor_ParmDecl)
            symbol_of(&c, children[k].copy, libclang_text(c.arena, libclang.getCursorSpelling(children[k].copy)), NULL);
        f->parameter_count = f->symbol_count;
    }
    for (int k = 0; k < count; k++) /* the parameters, and then the body */
        f->body = convert(&c, children[k]);
    if (f->body && !f->has_goto)
        drop_labels(f->body);
    return (!c.failure && f->body && f->body->kind == C_BLOCK) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at, "cannot read the function '%s': %s", f->name,
                     c.failure ? c.failure : "it has no body");
}
