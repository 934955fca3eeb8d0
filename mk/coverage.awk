# Sums what `gcov --stdout` prints for the files of src/, by folder, and fails below `least` percent.
# A file that is built several times, or a header, has a line covered if any of its copies ran.
BEGIN { FS = ":" }

$3 == "Source" && $2 == 0 { file = $4; next }

file ~ /^src\// && $1 ~ /^ *([0-9]+\*?|#####|=====)$/ {
    place = file ":" $2 + 0
    has_run[place] += $1 ~ /[0-9]/
}

END {
    printf "" > uncovered
    listing = "sort -t: -k1,1 -k2,2n > " uncovered
    for (place in has_run) {
        split(place, parts, "/")
        lines[parts[2]]++
        all_lines++
        if (has_run[place]) {
            covered[parts[2]]++
            all_covered++
        } else {
            print place | listing
        }
    }
    close(listing)
    row = "%-12s %6d of %6d lines %5.1f%%\n"
    for (folder in lines)
        printf row, "src/" folder, covered[folder], lines[folder], 100 * covered[folder] / lines[folder] | "sort"
    close("sort")
    share = all_lines ? 100 * all_covered / all_lines : 0
    printf row, "all", all_covered, all_lines, share
    if (share < least) {
        print "that is less than " least "%"
        exit 1
    }
}
