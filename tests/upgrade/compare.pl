# Compares what 1.0.0 printed with what today's binaries print. Fields may be added, and text for people may change.
#
#   compare.pl json OLD NEW          two files with one JSON value a line
#   compare.pl transcript OLD NEW    two transcripts of a golden test
#
# It prints a line for each difference, which begins with its kind: exit, json or output. It then exits 1.
use strict;
use warnings;
use JSON::PP;

my $json = JSON::PP->new->canonical->allow_nonref;
my $differences = 0;

# The fields that hold sentences or measured times. They must be there, but may have another value.
my %varies = map { $_ => 1 } qw(log message msg reason detail error seconds);
# The commands that print a table or a report for people, unless they are asked for JSON or their output is piped on.
my $prints_prose = qr/--help|\b(?:st-status|st-spread|st-history)\b(?![^;]*(?:--json|\| *(?:jq|st-apply)))/;
my $log_line = qr/^(?:! |(?:st-[a-z]+|stretcher|hint): )/;

sub differ {
    print "@_\n";
    $differences++;
}

sub lines {
    open my $file, '<', $_[0] or die "$_[0]: $!";
    chomp(my @lines = <$file>);
    return @lines;
}

sub compare_value {
    my ($where, $old, $new) = @_;
    if (ref $old eq 'HASH' && ref $new eq 'HASH') {
        for my $key (sort keys %$old) {
            my $is_free = $varies{$key} && ref $old->{$key} ne 'HASH' && ref $old->{$key} eq ref $new->{$key};
            if (!exists $new->{$key}) {
                differ("json: $where.$key is gone");
            } elsif (!$is_free) {
                compare_value("$where.$key", $old->{$key}, $new->{$key});
            }
        }
    } elsif (ref $old eq 'ARRAY' && ref $new eq 'ARRAY' && @$old == @$new) {
        compare_value("$where\[$_]", $old->[$_], $new->[$_]) for 0 .. $#$old;
    } elsif ($json->encode($old) ne $json->encode($new)) {
        differ("json: $where was", $json->encode($old), 'and is', $json->encode($new));
    }
}

sub compare_values {
    my ($where, $old, $new) = @_;
    return differ("json: $where had", scalar @$old, 'values, and has', scalar @$new) if @$old != @$new;
    compare_value("$where value " . ($_ + 1) . ' ', $old->[$_], $new->[$_]) for 0 .. $#$old;
}

# steps splits a transcript into its commands, each with its exit code, its JSON values and its other output.
sub steps {
    my @steps;
    my $text = join "\n", lines($_[0]);
    $text =~ s/^(\{\n.*?\n\})$/$1 =~ tr{\n}{}dr/gmse; # one line for a value that jq has indented
    for (split /\n/, $text) {
        s/<(id|sum|release)\d+>/<$1>/g; # an added field moves the numbers of those after it
        if (/^\$ (.*)/ || !@steps) {
            push @steps, { command => $1 // '', exit => 'none', values => [], output => [] };
        } elsif (/^\[exit (\d+)\]$/) {
            $steps[-1]{exit} = $1;
        } elsif (my $value = /^[[{]/ && eval { $json->decode(s/":<\w+>/":1/gr) }) {
            push @{ $steps[-1]{values} }, $value;
        } elsif (!/$log_line/) {
            push @{ $steps[-1]{output} }, $_;
        }
    }
    return @steps;
}

sub compare_transcripts {
    my ($old, $new) = map { [steps($_)] } @_;
    return differ('exit: there were', scalar @$old, 'commands, and are', scalar @$new) if @$old != @$new;
    for my $i (0 .. $#$old) {
        my ($was, $is) = ($old->[$i], $new->[$i]);
        my $where = "`$was->{command}`";
        differ("exit: $where was $was->{exit} and is $is->{exit}") if $was->{exit} ne $is->{exit};
        compare_values($where, $was->{values}, $is->{values});
        my ($before, $now) = map { $json->encode($_->{output}) } $was, $is;
        differ("output: $where was $before and is $now") if $before ne $now && $was->{command} !~ $prints_prose;
    }
}

my ($mode, @files) = @ARGV;
if ($mode eq 'transcript') {
    compare_transcripts(@files);
} else {
    my ($old, $new) = map { [map { $json->decode($_) } lines($_)] } @files;
    differ("json: $files[0] is empty") if !@$old;
    compare_values($files[0], $old, $new);
}
exit($differences > 0);
