#include "trace/import/text_rows.h"

#include "format/descriptor.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { FIELD_LIMIT = 128, TITLE_LIMIT = 64 };

struct fields {
    struct span spans[FIELD_LIMIT];
    unsigned count;
};

static bool separates(char character) {
    return character == ' ' || character == ',' || character == '\t' || character == ';' ||
           character == '|' || character == '"';
}

static void split(struct span line, struct fields *fields) {
    for (fields->count = 0; fields->count < FIELD_LIMIT; fields->count++) {
        while (line.at < line.end && separates(*line.at))
            line.at++;
        if (line.at == line.end)
            return;
        fields->spans[fields->count].at = line.at;
        while (line.at < line.end && !separates(*line.at))
            line.at++;
        fields->spans[fields->count].end = line.at;
    }
}

static struct span trimmed(struct span cell) {
    while (cell.at < cell.end && separates(*cell.at))
        cell.at++;
    while (cell.at < cell.end && separates(cell.end[-1]))
        cell.end--;
    return cell;
}

/* Keeps empty cells, but gives none for a line of nothing else. */
static void split_cells(struct span line, char separator, struct fields *fields) {
    struct span content = trimmed(line);
    for (fields->count = 0; content.at < content.end && fields->count < FIELD_LIMIT; line.at++) {
        const char *start = line.at;
        for (bool is_quoted = false; line.at < line.end && (is_quoted || *line.at != separator); line.at++)
            is_quoted ^= *line.at == '"';
        fields->spans[fields->count++] = trimmed((struct span){start, line.at});
        if (line.at == line.end)
            return;
    }
}

static bool is_word(struct span field, const char *word) {
    size_t size = (size_t)(field.end - field.at);
    return size == strlen(word) && strncasecmp(field.at, word, size) == 0;
}

/* In lower case, or 0 unless the field is one character. */
static char letter_of(struct span field) {
    return field.end - field.at == 1 ? (char)(*field.at | 0x20) : 0;
}

static bool is_letter_in(struct span field, const char *letters) {
    return letter_of(field) && strchr(letters, letter_of(field));
}

static bool parse_number(struct span field, unsigned base, uint64_t *value) {
    if (field.end - field.at > 2 && field.at[0] == '0' && (field.at[1] | 0x20) == 'x') {
        field.at += 2;
        base = 16;
    }
    if (base == 10 && field.end - field.at > 2 && memcmp(field.end - 2, ".0", 2) == 0)
        field.end -= 2; /* as data frames save whole numbers */
    if (field.at == field.end)
        return false;
    for (*value = 0; field.at < field.end; field.at++) {
        unsigned digit = (unsigned)(*field.at - '0'), letter = (unsigned)((*field.at | 0x20) - 'a');
        digit = digit < 10 ? digit : letter < 6 ? letter + 10 : base;
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return true;
}

static bool is_hex(struct span field) {
    uint64_t value;
    return parse_number(field, 16, &value);
}

/* As against a title or a comment. */
static bool looks_like_row(const struct fields *fields) {
    unsigned numbers = 0, filled = 0;
    for (unsigned i = 0; i < fields->count; i++) {
        filled += fields->spans[i].at < fields->spans[i].end;
        numbers += is_hex(fields->spans[i]) || letter_of(fields->spans[i]);
    }
    return 2 * numbers > filled || (letter_of(fields->spans[0]) && filled <= 3);
}

static bool is_remark(const struct fields *fields) {
    if (!fields->count)
        return true;
    struct span first = fields->spans[0];
    ptrdiff_t size = first.end - first.at;
    if (size > 0 && *first.at == '#') /* unless it is a spreadsheet's #N/A */
        return size < 4 || !isupper((unsigned char)first.at[1]) || !looks_like_row(fields);
    bool is_valgrinds = size > 2 && first.at[0] == first.at[1] && *first.at && strchr("=-*", *first.at);
    return is_valgrinds || is_word(first, "SB") || (size >= 7 && strncasecmp(first.at, "Format:", 7) == 0);
}

static bool read_header(const struct fields *fields, struct layout *layout) {
    static const char *const names[COLUMN_COUNT][3] = {
        {"kind", "type", "rw"},
        {"size"},
        {"addr", "address"},
        {"pc"},
        {"tsc", "time", "timestamp"},
        {"pid"},
        {"tid"},
        {"interpolated"},
        {"atomic"},
    };
    *layout = (struct layout){.dialect = DIALECT_TABLE, .field_count = (uint8_t)fields->count};
    for (unsigned place = fields->count; place > 0; place--)
        for (unsigned column = 0; column < COLUMN_COUNT; column++)
            for (unsigned i = 0; i < 3 && names[column][i]; i++)
                if (is_word(fields->spans[place - 1], names[column][i]))
                    layout->places[column] = (uint8_t)place;
    return layout->places[COLUMN_KIND] && layout->places[COLUMN_SIZE] && layout->places[COLUMN_ADDRESS];
}

static bool find_header(struct span line, const struct fields *words, struct layout *layout) {
    struct fields cells;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        split_cells(line, *separator, &cells);
        if (read_header(&cells, layout)) {
            layout->separator = *separator;
            return true;
        }
    }
    return read_header(words, layout);
}

/* A table without a header is known by where its kind stands. */
static struct layout headless_table(const struct fields *fields) {
    static const struct layout tables[] = {
        {DIALECT_TABLE, {2, 3, 4, 1}, 4, 0, false},
        {DIALECT_TABLE, {2, 3, 4, 1, 5}, 5, 0, false},
        {DIALECT_TABLE, {3, 4, 5, 2, 1}, 5, 0, false},
        {DIALECT_TABLE, {5, 6, 7, 4, 1, 2, 3}, 7, 0, false},
        {DIALECT_TABLE, {5, 6, 7, 4, 1, 2, 3, 8, 9}, 9, 0, false},
    };
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (fields->count == tables[i].field_count && is_hex(fields->spans[0]) &&
            is_letter_in(fields->spans[tables[i].places[COLUMN_KIND] - 1], "rwi"))
            return tables[i];
    return (struct layout){0};
}

static struct layout lettered(enum dialect dialect) {
    return (struct layout){dialect, {1, dialect == DIALECT_OLD_DINERO ? 0 : 3, 2}, 0, 0, false};
}

struct layout recognise_layout(struct span start) {
    struct layout layout, likely = {0};
    struct fields fields;
    unsigned titles = 0;
    for (struct span line; titles < TITLE_LIMIT && take_line(&start, &line);) {
        split(line, &fields);
        if (is_remark(&fields))
            continue;
        if (!likely.dialect &&
            (find_header(line, &fields, &layout) || (layout = headless_table(&fields)).dialect))
            return layout;
        bool has_address = fields.count >= 2 && is_hex(fields.spans[1]),
             has_size = has_address && fields.count >= 3;
        if (has_size && is_letter_in(fields.spans[0], "ls"))
            return lettered(DIALECT_LACKEY);
        if (has_size && is_letter_in(fields.spans[0], "rwcv"))
            return lettered(DIALECT_DINERO);
        if (has_size && is_letter_in(fields.spans[0], "im")) /* in both: only Lackey has a comma */
            likely = lettered(*fields.spans[1].end == ',' ? DIALECT_LACKEY : DIALECT_DINERO);
        else if (has_address && !likely.dialect && is_letter_in(fields.spans[0], "012"))
            return lettered(DIALECT_OLD_DINERO);
        else
            titles++;
    }
    return likely;
}

static enum row_kind kind_of(enum dialect dialect, struct span field) {
    /* Dinero simulates a "miscellaneous" access as a read. */
    static const uint8_t kinds[][UINT8_MAX + 1] = {
        [DIALECT_LACKEY] = {['l'] = ROW_READ, ['s'] = ROW_WRITE, ['m'] = ROW_MODIFY, ['i'] = ROW_FETCH},
        [DIALECT_DINERO] = {['r'] = ROW_READ,
                            ['w'] = ROW_WRITE,
                            ['i'] = ROW_FETCH,
                            ['m'] = ROW_READ,
                            ['c'] = ROW_FLUSH,
                            ['v'] = ROW_FLUSH},
        [DIALECT_OLD_DINERO] =
            {['0'] = ROW_READ, ['1'] = ROW_WRITE, ['2'] = ROW_FETCH, ['3'] = ROW_READ, ['4'] = ROW_FLUSH},
        [DIALECT_TABLE] = {['r'] = ROW_READ, ['w'] = ROW_WRITE, ['i'] = ROW_FETCH},
    };
    enum row_kind kind = kinds[dialect][(uint8_t)letter_of(field)];
    return kind ? kind : ROW_BAD;
}

static const char *parse_values(const struct layout *layout, const struct fields *fields, uint64_t *values) {
    static const char *const problems[COLUMN_COUNT] = {
        NULL,
        "the size is not a number",
        "the address is not a 64-bit hex number",
        "the pc is not a 64-bit hex number",
        "the time is not a whole number",
        "the pid is not a number",
        "the tid is not a number",
        "`interpolated` is not a number",
        "`atomic` is not a number",
    };
    for (unsigned column = COLUMN_SIZE; column < COLUMN_COUNT; column++) {
        bool is_in_hex = column == COLUMN_ADDRESS || column == COLUMN_PC || layout->dialect == DIALECT_DINERO;
        unsigned place = layout->places[column];
        if (place > fields->count)
            return "a column is missing";
        if (place && !parse_number(fields->spans[place - 1], is_in_hex ? 16 : 10, &values[column]))
            return problems[column];
    }
    unsigned most = layout->dialect == DIALECT_LACKEY ? 3 : layout->field_count;
    for (unsigned i = most; most && i < fields->count; i++)
        if (fields->spans[i].at < fields->spans[i].end)
            return "it has too many columns";
    return NULL;
}

static const char *check_values(const struct text_row *row) {
    uint64_t size = row->values[COLUMN_SIZE];
    if (row->kind != ROW_FLUSH &&
        (!size || size > (row->kind == ROW_FETCH ? FETCH_SIZE_LIMIT : ACCESS_SIZE_LIMIT)))
        return "the size is 0, or above 65536 (512 for an instruction)";
    if (row->values[COLUMN_TSC] > INT64_MAX ||
        (row->values[COLUMN_PID] | row->values[COLUMN_TID]) > UINT32_MAX)
        return "the time, pid or tid is too large";
    return NULL;
}

/* A header may come again where files were joined. */
static bool is_heading(struct layout *layout, const struct fields *fields) {
    struct layout header;
    if (layout->dialect == DIALECT_TABLE && read_header(fields, &header))
        return layout->is_past_titles = memcmp(header.places, layout->places, sizeof header.places) == 0;
    return !layout->is_past_titles && !looks_like_row(fields);
}

void parse_row(struct layout *layout, struct span line, struct text_row *row) {
    struct fields fields;
    if (layout->separator)
        split_cells(line, layout->separator, &fields);
    else
        split(line, &fields);
    *row = (struct text_row){.kind = ROW_NONE};
    if (is_remark(&fields))
        return;
    unsigned place = layout->places[COLUMN_KIND];
    row->kind = place <= fields.count ? kind_of(layout->dialect, fields.spans[place - 1]) : ROW_BAD;
    row->problem =
        row->kind == ROW_BAD ? "it names no kind of access" : parse_values(layout, &fields, row->values);
    if (layout->dialect == DIALECT_OLD_DINERO) { /* as Dinero reads it */
        row->values[COLUMN_SIZE] = 4;
        row->values[COLUMN_ADDRESS] &= ~UINT64_C(3);
    }
    if (!row->problem)
        row->problem = check_values(row);
    if (row->problem)
        row->kind = is_heading(layout, &fields) ? ROW_NONE : ROW_BAD;
    else
        layout->is_past_titles = true;
}
