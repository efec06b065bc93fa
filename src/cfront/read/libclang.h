/* libclang, loaded when the first C file is read: it takes longer to load than most commands take to run. */
#ifndef CFRONT_READ_LIBCLANG_H
#define CFRONT_READ_LIBCLANG_H

#include "cfront/read/tree.h"

#include <clang-c/Index.h>
#include <limits.h>

/* clang-format off */
#define LIBCLANG_FUNCTIONS(X) \
    X(createIndex) X(parseTranslationUnit2) X(disposeTranslationUnit) X(getTranslationUnitCursor) \
    X(getCString) X(disposeString) X(visitChildren) X(getFile) X(getFileName) X(File_isEqual) \
    X(getNumDiagnostics) X(getDiagnostic) X(disposeDiagnostic) X(getDiagnosticSeverity) X(getDiagnosticLocation) \
    X(getDiagnosticSpelling) \
    X(getCursorLocation) X(getCursorExtent) X(getRangeStart) X(getRangeEnd) X(getRange) X(getExpansionLocation) \
    X(getLocationForOffset) X(Location_isInSystemHeader) X(getSkippedRanges) X(disposeSourceRangeList) \
    X(tokenize) X(disposeTokens) X(getTokenKind) X(getTokenSpelling) X(getTokenExtent) \
    X(getFileContents) X(getIncludedFile) X(getCursorSemanticParent) X(toggleCrashRecovery) \
    X(getCursorSpelling) X(getCursorReferenced) X(getCanonicalCursor) X(getCursorDefinition) X(isCursorDefinition) \
    X(equalCursors) X(Cursor_isNull) X(isExpression) X(Cursor_getNumArguments) X(Cursor_getArgument) \
    X(Cursor_hasVarDeclGlobalStorage) X(Cursor_getVarDeclInitializer) X(Cursor_isBitField) \
    X(getCursorPrettyPrinted) X(Cursor_getOffsetOfField) X(getTypeSpelling) X(isConstQualifiedType) \
    X(getCursorType) X(getCanonicalType) X(getPointeeType) X(getArrayElementType) X(getArraySize) X(Type_getSizeOf) \
    X(isVolatileQualifiedType) X(isRestrictQualifiedType) X(getEnumDeclIntegerType) X(getTypeDeclaration) \
    X(Cursor_Evaluate) X(EvalResult_getKind) X(EvalResult_getAsLongLong) X(EvalResult_getAsDouble) \
    X(EvalResult_dispose) X(getCursorTLSKind) X(Cursor_isAnonymousRecordDecl) X(getCursorLinkage)
/* clang-format on */

#define LIBCLANG_FIELD(name) __typeof__(clang_##name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
typedef struct {
    LIBCLANG_FUNCTIONS(LIBCLANG_FIELD)
} libclang_functions;

/* Filled in by libclang_load. */
extern libclang_functions libclang;
extern CXIndex libclang_index;
extern char libclang_header_flag[PATH_MAX]; /* an argument that names the folder of its own headers, or empty */

bool libclang_load(hbltile_diag *diag);

/* A parsed file. */
typedef struct {
    arena *arena;
    CXTranslationUnit unit;
    CXFile file;
    const char *source;
    int argument_count;
    const char *const *arguments;
} c_unit;

typedef struct {
    int count;
    CXCursor *items;
} cursor_list;

/* Takes the string over. */
const char *libclang_text(arena *a, CXString string);
cursor_list libclang_children(arena *a, CXCursor parent);
/* The byte of the unit's own file, for a macro that of its use; -1 in another file. `at` may be NULL. */
int libclang_offset(const c_unit *u, CXSourceLocation location, position *at);
int libclang_begin(const c_unit *u, CXCursor cursor, position *at);
int libclang_end(const c_unit *u, CXCursor cursor);
/* Whether the unit's arguments take away this predefined macro. */
bool libclang_is_undefined(const c_unit *u, const char *name);
/* The value of a constant expression or of a variable's constant initializer. `integer` may be NULL. */
bool libclang_value(CXCursor cursor, double *real, int64_t *integer);

/* Likewise of a variable, unless it is a global that is 0 until the program sets it. */
bool libclang_hint(CXCursor variable, double *real);

/* The tree of a function of `written`. `expanded` is the same text up to that function, which follows as libclang
 * prints it: its interface does not tell an operator, so that is read from text in which no macro hides it. */
bool libclang_convert(const c_unit *written, CXCursor function, const c_unit *expanded, CXCursor copy, c_function *f,
                      hbltile_diag *diag);

#endif
