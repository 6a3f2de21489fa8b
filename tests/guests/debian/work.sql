-- A journal, a rollback, then a write-ahead log, which needs locks and a shared mapping.
create table words(name text, number integer);
.separator " "
.import words words
create index by_name on words(name);
begin; delete from words where number % 2; rollback;
select name, count(*), avg(number) from words group by name order by 2 desc, 1 limit 5;
create temporary table copy as select * from words limit 500;
pragma journal_mode = wal;
update words set number = number + 1 where name < 'w2';
select sum(number) from words;
pragma integrity_check;
