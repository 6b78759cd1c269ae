# Replaces what varies from run to run in a transcript. Digests and IDs are
# numbered in order of appearance, so a golden file still shows which are equal.
use strict;
use warnings;

open my $file, '<', $ARGV[0] or die "$ARGV[0]: $!";
my @rules = map { chomp; [split /\t/, $_, 2] } <$file>;
my (%seen, %count);

sub number {
    my ($kind, $value) = @_;
    return $seen{$value} //= "<$kind" . ++$count{$kind} . '>';
}

while (<STDIN>) {
    # st-status breaks a word that no line has room for, such as a URL with a digest. The rules need it whole.
    my $last = $_;
    while ($last =~ /^ {4}\S{76}$/ && defined($last = <STDIN>)) {
        chomp;
        $_ .= $last =~ s/^ {4}//r;
    }
    s/\Q$ENV{WORK}\E/\$WORK/g;
    s/\Q$ENV{SCRATCH}\E/\$SCRATCH/g;
    s/\Q$ENV{TESTS}\E/\$TESTS/g;
    for my $rule (@rules) { s/$rule->[0]/$rule->[1]/g }
    s/\b(127\.0\.0\.\d+|localhost):\d{4,5}\b/$1:<port>/g;
    s/\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/number('id', $&)/ge;
    s/\b(?:[0-9a-f]{128}|[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32})\b/number('sum', $&)/ge;
    s/\b[0-9a-f]{12}\b/number('release', $&)/ge;
    s/\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?/<date>/g;
    s/\b\d{8}T\d{6}(?:\.\d+)?Z/<date>/g;
    s/\bin \d+\.\d+s\b/in <time>/g;
    s/\b(?:\d+ (?:second|minute|hour|day|week|month|year)s?|a long while) ago\b/<age> ago/g;
    s/\b\d+(?:\.\d+)? (?:B|kB|MB)\b/<size>/g;
    s/"seconds": ?[\d.e-]+/"seconds":<n>/g;
    s/"(size|downloaded)": ?[1-9]\d*/"$1":<n>/g;
    print;
}
