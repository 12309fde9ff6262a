"""Common given names and titles, by which a column of people's names is known. None is also a usual label."""

_NAMES = """
mr mrs ms miss dr prof herr frau mme sra aaron abdul abigail adam adrian ahmad ahmed aisha alan albert alberto
alejandro alessandro alex alexander alexandra ali alice alicia amanda amelia amina amir amit amy ana andre andrea
andreas andrew andrzej angela anil anita ann anna anne anthony antonio arjun arthur ashley barbara ben benjamin beth
betty bill bob brandon brenda brian bruce camille carl carla carlos carmen carol caroline catherine charles charlie
chloe chris christina christine christopher claire clara claudia cynthia dan daniel daniela danielle dave david
deborah debra dennis diana diane diego dmitri donald donna dorothy douglas edward elena elisabeth elizabeth ella ellen
emily emma eric erik erin ethan eva fatima felix fernando francesca francesco francisco frank fred gabriel gary george
giovanni giulia giuseppe greg gregory hannah hans harold harry hassan heather helen henry hiroshi hugo hussein ian
ibrahim igor ingrid irina isabel isabella ivan jack jacob jacqueline james jamie jane janet jason javier jean jeff
jeffrey jennifer jeremy jerry jessica jim joan joao joe johan john jonas jonathan jorge jose josé joseph joshua joyce
juan judith judy julia julie justin karen karl kate katherine kathleen kathryn keith kelly kenji kenneth kevin
kimberly klaus kyle larry lars laura lauren lawrence lena leo liam linda lisa louis louise luca lucas lucia lucy luis
lukas luke manuel marco margaret maria maría marie mario mark marta martha martin mary matteo matthew megan mehmet
melissa mia michael michelle miguel mike mohamed mohammad mohammed monica muhammad mustafa nancy natalia natalie
nathan nicholas nicolas nicole nina noah olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro
peter philip pierre piotr priya rachel rafael rahul raj ravi raymond rebecca ricardo richard robert roberto roger
ronald rosa ruth ryan sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sharon shirley simon
sofia sophia sophie stefan stephanie stephen steve steven sunil susan sven teresa thomas tiffany tim timothy tom tony
tyler valerie victor vincent vladimir walter wei william wolfgang yuki yusuf zachary zoe
"""
GIVEN_NAMES = frozenset(_NAMES.split())
