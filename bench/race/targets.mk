# The peers' jars go to .tools/race, and their classes to bin/race.
RACE_JARS := $(addsuffix /.complete,$(addprefix .tools/race/,job flink streams checkstyle))
RACE_PEERS := bin/race/flink/.complete bin/race/streams/.complete
RACE_SOURCES := $(wildcard bench/race/*/*.java)

.PHONY: lint-java

$(RACE_JARS): .tools/race/%/.complete: bench/race/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< --activate-profiles $* dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$(@D)
	touch $@

$(RACE_PEERS): bin/race/%/.complete: .tools/race/job/.complete .tools/race/%/.complete $(RACE_SOURCES)
	rm -rf $(@D)
	javac --release 17 -proc:none -Xlint:all -Werror -cp '.tools/race/job/*:.tools/race/$*/*' -d $(@D) bench/race/job/*.java bench/race/$*/*.java
	touch $@

bench-race: $(KAFKA) $(RACE_PEERS)

lint-java: $(RACE_PEERS) .tools/race/checkstyle/.complete
	java -cp '.tools/race/checkstyle/*' com.puppycrawl.tools.checkstyle.Main -c bench/race/checkstyle.xml $(RACE_SOURCES)
