# Writes the API reference, in Markdown, from the public headers. A comment at the margin becomes
# prose, and the declarations below it a block of code. With -v strict=1, it fails if a function has
# no comment of its own.

function end_code() {
    if (in_code)
        print "```\n"
    in_code = 0
}

# A table is laid out by hand, so it is shown as it is.
function end_comment(    lines, count, at) {
    count = split(comment, lines, "\n")
    end_code()
    if (comment ~ /\n  [^ ]/) {
        print "```text\n" comment "```\n"
    } else {
        for (at = 1; at <= count; at++) {
            gsub(/[*<]/, "\\\\&", lines[at])
            print lines[at]
        }
    }
    comment = ""
}

BEGIN {
    print "# The C API\n\nThis is built from the headers, by `make docs`.\n"
}

FNR == 1 {
    end_code()
    name = FILENAME
    sub(/.*\//, "", name)
    print "## " name "\n"
}

/^#(if|else|elif|endif|include|define SM86T(RAIN_|_API))|^extern "C"|^}$|clang-format o/ && !in_comment {
    next
}

/^\/\*/ || in_comment {
    in_comment = $0 !~ /\*\/$/
    has_comment = 1
    sub(/ ?\*\/$/, "")
    sub(/^(\/\*| \*) ?/, "")
    comment = comment $0 "\n"
    if (!in_comment)
        end_comment()
    next
}

/^$/ {
    has_comment = 0
    end_code()
    next
}

/^SM86T_API/ && strict && !has_comment {
    printf "%s:%d: this function has no contract above it\n", FILENAME, FNR > "/dev/stderr"
    failed = 1
}

{
    if (!in_code)
        print "```c"
    in_code = 1
    has_comment = 0
    sub(/^SM86T_API /, "")
    sub(/^          /, "")
    print
}

END {
    end_code()
    exit failed
}
